"""Potentials replaced by the Gaussians that bound them, as priors for the engine."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mrisbl.inference.potentials import Potential
from mrisbl.inference.priors import VARIANCE_FLOOR, DiagonalPrior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, components, namespace, squared_magnitude, to_device
from mrisbl.linalg.cg import LinearMap
from mrisbl.linalg.operator import Operator


@dataclass(frozen=True)
class Term:
    """A potential on each group of the coefficients `transform(x)`.

    Axes are those of the coefficients, (task, *transform.output_shape). The two parts of a
    complex coefficient are always in one group.
    """

    potential: Potential
    transform: Operator
    group_axes: tuple[int, ...] = ()
    # The scale is learned, one value for all groups along these axes. None keeps it fixed.
    learn_axes: tuple[int, ...] | None = None
    # Unknowns for each coefficient: under 1 in a redundant transform, whose potentials would
    # otherwise count each unknown many times and drive a learned scale to zero.
    share: Array = 1.0
    # The least variance of a group, over its squared scale. It rounds off a kink at zero.
    floor: float = VARIANCE_FLOOR

    def sum_groups(self, values: Array) -> Array:
        """Any axes before the task's are a batch."""
        ndim = len(self.transform.output_shape) + 1
        axes = tuple(axis % ndim - ndim for axis in self.group_axes)
        return namespace(values).sum(values, axis=axes, keepdims=True) if axes else values

    def bound(self, guess: Array) -> "Bound":
        """A first, wide bound around a guess at the unknowns, which also sets a learned scale."""
        xp = namespace(guess)
        coefficients = self.transform.forward(guess)
        energy = self.sum_groups(squared_magnitude(coefficients))
        size = components(coefficients) * math.prod(coefficients.shape[a] for a in self.group_axes)
        scale = to_device(self.potential.scale, energy, energy.dtype)
        if self.learn_axes is not None:
            typical = xp.mean(energy, axis=self.learn_axes, keepdims=True) / size
            scale = xp.where(typical > 0, xp.sqrt(typical), scale)
        return Bound(self, size, scale, energy, size * scale**2).with_learned_scale()


@dataclass(frozen=True)
class Bound:
    """The Gaussian that touches each potential of `term` at the length √(energy + variance)."""

    term: Term
    size: int  # real components in a group
    scale: Array
    energy: Array  # of each group's mean
    variance: Array  # summed over each group

    @property
    def transform(self) -> Operator:
        return self.term.transform

    @cached_property
    def length(self) -> Array:
        """In units of the scale."""
        moment = (self.energy + self.variance) / self.scale**2
        return namespace(moment).sqrt(moment + self.term.floor)

    @cached_property
    def precision(self) -> Array:
        """Broadcasts against the coefficients."""
        return self.term.potential.weight(self.length, self.size) / self.scale**2

    def normal(self, x: Array) -> Array:
        return DiagonalPrior(self.transform, self.precision).normal(x)

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> Array:
        return DiagonalPrior(self.transform, self.precision).white_noise(rng, count, like)

    def perturbation(self, white_noise: Array) -> Array:
        return DiagonalPrior(self.transform, self.precision).perturbation(white_noise)

    def linear_term(self, like: Array) -> Array:
        """What lopsided potentials add to the right-hand side of the mean."""
        xp = namespace(like)
        slope = to_device(self.term.potential.tilt, like, like.dtype) / self.scale
        if not xp.any(slope != 0):
            return xp.zeros_like(like)
        shape = (like.shape[0], *self.transform.output_shape)
        return self.transform.adjoint(slope * xp.ones(shape, dtype=like.dtype, device=like.device))

    def around(self, x: Array) -> Self:
        """The tightest bound for the mean `x` at the same variances."""
        coefficients = self.transform.forward(x)
        return replace(self, energy=self.term.sum_groups(squared_magnitude(coefficients)))

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        variance = namespace(mean).clip(
            self.term.sum_groups(spread.variance(self.transform)), min=0
        )
        return replace(self.around(mean), variance=variance).with_learned_scale()

    def with_learned_scale(self) -> Self:
        """EM's step: exact for Gaussian and Laplace potentials, and downhill for Student's."""
        if self.term.learn_axes is None:
            return self
        xp, potential = namespace(self.scale), self.term.potential
        held = potential.weight(self.length, self.size) * self.length**2
        expected = self.size * self._share * xp.ones_like(held)
        total, due = (xp.sum(a, axis=self.term.learn_axes, keepdims=True) for a in (held, expected))
        return replace(self, scale=self.scale * (total / due) ** (1 / potential.growth))

    def penalty(self) -> float:
        """The inner loop's objective, less its data and linear terms."""
        return _total(self.term.potential.penalty(self.length, self.size))

    def hessian(self, x: Array) -> LinearMap:
        """That of `penalty`, for a bound around `x`, without any negative curvature."""
        xp = namespace(x)
        direction = self.transform.forward(x) / (self.length * self.scale)
        curvature = xp.clip(self.term.potential.curvature(self.length, self.size), min=0)
        bend = (curvature / self.scale**2 - self.precision) * direction

        def apply(step: Array) -> Array:
            change = self.transform.forward(step)
            along = self.term.sum_groups(xp.real(xp.conj(direction) * change))
            return self.transform.adjoint(self.precision * change + bend * along)

        return apply

    def log_height(self) -> float:
        """The logarithm of the bound on the normalised potentials, at zero."""
        potential, length = self.term.potential, self.length
        normaliser = self._share * potential.log_normaliser(self.scale, self.size)
        touching = potential.weight(length, self.size) * length**2 / 2
        return _total(touching - normaliser) - self.penalty()

    @property
    def _share(self) -> Array:
        return to_device(self.term.share, self.scale, self.scale.dtype)


@dataclass(frozen=True)
class Bounds:
    """The product of bounds on several transforms of the same unknowns."""

    parts: tuple[Bound, ...]

    def normal(self, x: Array) -> Array:
        return sum(part.normal(x) for part in self.parts)

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> Array:
        return [part.white_noise(rng, count, like) for part in self.parts]

    def perturbation(self, white_noise: Array) -> Array:
        pairs = zip(self.parts, white_noise, strict=True)
        return sum(part.perturbation(noise) for part, noise in pairs)

    def linear_term(self, like: Array) -> Array:
        return sum(part.linear_term(like) for part in self.parts)

    def around(self, x: Array) -> Self:
        return replace(self, parts=tuple(part.around(x) for part in self.parts))

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        return replace(self, parts=tuple(part.refit(mean, spread) for part in self.parts))

    def penalty(self) -> float:
        return sum(part.penalty() for part in self.parts)

    def hessian(self, x: Array) -> LinearMap:
        hessians = [part.hessian(x) for part in self.parts]
        return lambda step: sum(hessian(step) for hessian in hessians)

    def log_height(self) -> float:
        return sum(part.log_height() for part in self.parts)


def _total(values: Array) -> float:
    """In double precision, as a line search compares sums that differ little."""
    xp = namespace(values)
    return float(xp.sum(values, dtype=xp.float64))
