"""The Gaussian posterior for fixed precisions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.priors import Prior
from mrisbl.linalg.arrays import Array, add_scaled, namespace
from mrisbl.linalg.cg import Limits, LinearMap, conjugate_gradients
from mrisbl.linalg.operator import Operator

# Builds an approximate inverse of the precision, from the likelihood and prior that it knows.
Preconditioner = Callable[[Any, Any], LinearMap]


@dataclass(frozen=True)
class Estimate:
    """A batch of unknowns on its way through one solve after another.

    The precisions change between solves but E seldom does, so EᴴE · value is carried along.
    """

    value: Array
    operator: Operator | None = None
    normal: Array = None  # operator.normal(value), if it is known
    moved: Array = None  # the part of that which the last solve added

    def scaled(self, factor: float) -> "Estimate":
        if factor == 1:
            return self
        normal = None if self.normal is None else factor * self.normal
        return Estimate(factor * self.value, self.operator, normal)


@dataclass(frozen=True)
class Posterior:
    """A Gaussian with precision A = β EᴴE + Bᵀ W B."""

    likelihood: Likelihood
    prior: Prior
    preconditioner: Preconditioner | None = None
    # How many times its usual steps CG needs for this likelihood and prior.
    effort: Callable[[Any, Any], float] | None = None

    @property
    def rhs(self) -> Array:
        """A times the mean."""
        return self.likelihood.weight * self.likelihood.backprojection

    def precision(self, x: Array) -> Array:
        return self._products(x)[0]

    def _products(self, x: Array, normal: Array = None) -> tuple[Array, Array]:
        """A x, and EᴴE x unless that is given as `normal`."""
        if normal is None:
            normal = self.likelihood.operator.normal(x)
        prior = self.prior.normal(x)
        return add_scaled(prior, self.likelihood.weight, normal), normal

    @cached_property
    def approximate_inverse(self) -> LinearMap | None:
        return self.preconditioner(self.likelihood, self.prior) if self.preconditioner else None

    @cached_property
    def step_factor(self) -> float:
        return self.effort(self.likelihood, self.prior) if self.effort else 1.0

    def borrow_from(self, similar: "Posterior") -> None:
        """Keep its preconditioner, to save building one."""
        inverse, factor = similar.approximate_inverse, similar.step_factor
        vars(self).update(approximate_inverse=inverse, step_factor=factor)

    def solve(self, rhs: Array, limits: Limits, start: Estimate | None = None) -> Estimate:
        limits = replace(limits, steps=round(limits.steps * self.step_factor))
        operator, inverse = self.likelihood.operator, self.approximate_inverse
        if start is None:
            return Estimate(conjugate_gradients(self.precision, rhs, limits, None, inverse).value)
        known = start.normal if start.operator is operator else None
        image, normal = self._products(start.value, known)
        moved, last = namespace(rhs).zeros_like(normal), None

        def system(direction: Array) -> Array:
            nonlocal last
            product, last = self._products(direction)
            return product

        def follow(length: Array) -> None:
            nonlocal moved
            moved = add_scaled(moved, length, last)

        solution = conjugate_gradients(system, rhs, limits, start.value, inverse, image, follow)
        return Estimate(solution.value, operator, normal + moved, moved)

    def mean(self, limits: Limits, start: Estimate | None = None) -> Estimate:
        """A batch of one."""
        return self.solve(self.rhs[None, ...], limits, start)
