"""The Gaussian posterior for fixed precisions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.priors import Prior
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cg import Limits, LinearMap, Solution, conjugate_gradients
from mrisbl.linalg.cores import cached, together

# Builds an approximate inverse of the precision, from the likelihood and prior that it knows.
Preconditioner = Callable[[Any, Any], LinearMap]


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
        data, prior = together(lambda: self.likelihood.normal(x), lambda: self.prior.normal(x))
        return data + prior

    @cached
    def approximate_inverse(self) -> LinearMap | None:
        return self.preconditioner(self.likelihood, self.prior) if self.preconditioner else None

    @cached
    def step_factor(self) -> float:
        return self.effort(self.likelihood, self.prior) if self.effort else 1.0

    def prepare(self) -> None:
        """Compute what all solves share, before they run side by side."""
        together(
            lambda: (self.step_factor, self.approximate_inverse), lambda: self.likelihood.weight
        )

    def solve(self, rhs: Array, limits: Limits, start: Array | None = None) -> Solution:
        limits = replace(limits, steps=round(limits.steps * self.step_factor))
        return conjugate_gradients(self.precision, rhs, limits, start, self.approximate_inverse)

    def mean(self, limits: Limits, start: Array | None = None) -> Solution:
        """A batch of one."""
        return self.solve(self.rhs[None, ...], limits, None if start is None else start[None, ...])
