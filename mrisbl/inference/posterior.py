"""The Gaussian posterior for fixed precisions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.priors import Prior
from mrisbl.linalg.arrays import Array, add_scaled
from mrisbl.linalg.cg import Limits, LinearMap, Solution, conjugate_gradients

# Builds an approximate inverse of the precision, from the likelihood and prior that it knows.
Preconditioner = Callable[[Any, Any], LinearMap]


@dataclass(frozen=True)
class Posterior:
    """A Gaussian with precision A = β EᴴE + Bᵀ W B. Arrays of unknowns are (batch, task, ...)."""

    likelihood: Likelihood
    prior: Prior
    preconditioner: Preconditioner | None = None
    # Estimates, from the likelihood and prior, how much harder than usual the system is for CG.
    stiffness: Callable[[Any, Any], float] | None = None

    @property
    def rhs(self) -> Array:
        """A times the mean."""
        return self.likelihood.weight * self.likelihood.backprojection

    def precision(self, x: Array, normal: Array = None) -> Array:
        """A x. `normal` is EᴴE x, where that is known."""
        normal = self.likelihood.operator.normal(x) if normal is None else normal
        return add_scaled(self.prior.normal(x), self.likelihood.weight, normal)

    @cached_property
    def approximate_inverse(self) -> LinearMap | None:
        return self.preconditioner(self.likelihood, self.prior) if self.preconditioner else None

    def adapted(self, limits: Limits) -> Limits:
        """CG's steps grow with the root of the condition number, and so does the error that a
        given residual can hide."""
        stiffness = self.stiffness(self.likelihood, self.prior) if self.stiffness else 1.0
        steps = round(limits.steps * math.sqrt(stiffness))
        return Limits(steps, limits.tolerance, limits.decrease / stiffness)

    def solve(self, rhs: Array, limits: Limits, start: Array | None = None) -> Solution:
        """A⁻¹ rhs, by preconditioned conjugate gradients."""
        limits = self.adapted(limits)
        return conjugate_gradients(self.precision, rhs, limits, start, self.approximate_inverse)

    def mean(self, limits: Limits, start: Array | None = None) -> Solution:
        """A batch of one."""
        return self.solve(self.rhs[None, ...], limits, start)
