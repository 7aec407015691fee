"""Gaussian priors whose precisions are refitted from the posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg import fields
from mrisbl.linalg.arrays import Array, components, namespace, squared_magnitude, standard_normal
from mrisbl.linalg.cg import LinearMap
from mrisbl.linalg.channels import ChannelLayout
from mrisbl.linalg.operator import Operator

# From the coefficients' posterior means and variances to their new precisions.
Rule = Callable[[Array, Array], Array]

# Precisions of pruned coefficients stop this far above the typical one.
VARIANCE_FLOOR = 1e-9


@dataclass(frozen=True)
class Sketch:
    """A prior on images, in the two simple forms that a preconditioner can invert."""

    layout: ChannelLayout
    local: Array  # a coarse field: the precision among one pixel's channels, all others fixed
    bands: Array  # (band, *coarse grid): the precision of each band's coefficients

    @classmethod
    def of_diagonal(cls, precision: Array, band_energies: Array, n_images: int) -> Self:
        """For a (task, band, *grid) precision of each coefficient."""
        xp, layout = namespace(precision), ChannelLayout(n_images)
        bands = fields.coarsen(xp.mean(precision, axis=0), precision.ndim - 2)
        total = xp.tensordot(band_energies, bands, axes=1)
        return cls(layout, fields.from_diagonal(xp.stack([total] * layout.shape[0]), 2), bands)


class Prior(Protocol):
    """A zero-mean Gaussian with precision Bᵀ W B."""

    def normal(self, x: Array) -> Array:
        """Bᵀ W B x."""

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> Array:
        """Input for `perturbation`, for `count` draws of unknowns like `like`."""

    def perturbation(self, white_noise: Array) -> Array:
        """Bᵀ W^½ noise: a vector whose covariance is `normal`."""

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        """The M-step."""


class ImagePrior(Prior, Protocol):
    """A prior whose B is a bank of filters."""

    def sketches(self, band_energies: Array, n_images: int) -> list[Sketch]:
        """One for each part of the unknowns. `band_energies` are the filters' squared norms."""


def sparse_bayesian(mean: Array, variance: Array) -> Array:
    """EM's rule for sparse Bayesian learning, with one precision shared by all tasks."""
    xp = namespace(mean)
    moment = xp.mean(squared_magnitude(mean) + variance, axis=0, keepdims=True)
    return components(mean) / (moment + VARIANCE_FLOOR * xp.mean(moment))


@dataclass(frozen=True)
class DiagonalPrior:
    """Each coefficient of `transform` has a precision of its own, which `rule` refits."""

    transform: Operator
    precision: Array  # broadcasts against (task, *transform.output_shape)
    rule: Rule = sparse_bayesian

    def normal(self, x: Array) -> Array:
        return self.transform.adjoint(self.precision * self.transform.forward(x))

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> Array:
        return standard_normal(rng, (count, like.shape[0], *self.transform.output_shape), like)

    def perturbation(self, white_noise: Array) -> Array:
        return self.transform.adjoint(namespace(white_noise).sqrt(self.precision) * white_noise)

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        variance = namespace(mean).clip(spread.variance(self.transform), min=0)
        return replace(self, precision=self.rule(self.transform.forward(mean), variance))

    def sketches(self, band_energies: Array, n_images: int) -> list[Sketch]:
        return [Sketch.of_diagonal(self.precision, band_energies, n_images)]


def each_part(maps: Sequence[LinearMap], x: Array) -> Array:
    """Apply one map to each part of x, (batch, task, part, ...)."""
    return namespace(x).stack([apply(x[:, :, k, ...]) for k, apply in enumerate(maps)], axis=2)


@dataclass(frozen=True)
class SeparatePriors:
    """One prior for each index of the axis after the tasks."""

    parts: Sequence[ImagePrior]

    def normal(self, x: Array) -> Array:
        return each_part([prior.normal for prior in self.parts], x)

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> list[Any]:
        return [prior.white_noise(rng, count, like[:, 0, ...]) for prior in self.parts]

    def perturbation(self, white_noise: list[Any]) -> Array:
        parts = [p.perturbation(noise) for p, noise in zip(self.parts, white_noise, strict=True)]
        return namespace(parts[0]).stack(parts, axis=2)

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        parts = [
            prior.refit(mean[:, k, ...], PosteriorSamples(spread.vectors[:, :, k, ...]))
            for k, prior in enumerate(self.parts)
        ]
        return replace(self, parts=parts)

    def sketches(self, band_energies: Array, n_images: int) -> list[Sketch]:
        return [one for prior in self.parts for one in prior.sketches(band_energies, n_images)]
