"""Ways to estimate the posterior covariance from linear solves."""

from collections.abc import Callable

import numpy as np

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.spread import Spread
from mrisbl.linalg.arrays import Array, components, namespace
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.operator import Operator

Estimator = Callable[[Posterior], Spread]


class Draws:
    """Draws from N(0, A⁻¹), by solving with a right-hand side whose covariance is A.

    Every call reuses the same noise and starts from the last draws. Fresh noise would waste
    that start, and truncated CG would then give draws that are too small.
    """

    def __init__(self, count: int, limits: Limits, rng: np.random.Generator) -> None:
        self.count, self.limits, self.rng = count, limits, rng
        self.noise: tuple[Array, Array] | None = None
        self.draws: Array | None = None

    def __call__(self, posterior: Posterior) -> Spread:
        likelihood, prior = posterior.likelihood, posterior.prior
        if self.noise is None:
            self.noise = (
                likelihood.white_noise(self.rng, self.count),
                prior.white_noise(self.rng, self.count, likelihood.backprojection),
            )
        rhs = likelihood.perturbation(self.noise[0]) + prior.perturbation(self.noise[1])
        self.draws = posterior.solve(rhs, self.limits, self.draws).value
        return Spread(self.draws)


class Probes:
    """CoFEM's estimator: p ⊙ A⁻¹p for fresh random signs p on the coefficients of `basis`.

    The basis must be orthogonal. Complex unknowns get a sign on each of their two parts.
    """

    def __init__(
        self, count: int, limits: Limits, rng: np.random.Generator, basis: Operator
    ) -> None:
        self.count, self.limits, self.rng, self.basis = count, limits, rng, basis

    def __call__(self, posterior: Posterior) -> Spread:
        like = posterior.likelihood.backprojection
        signs = self.rng.choice([-1.0, 1.0], (components(like), self.count, *like.shape))
        values = signs[0] + 1j * signs[1] if len(signs) == 2 else signs[0]
        probes = self.basis.adjoint(namespace(like).asarray(values, dtype=like.dtype))
        return Spread(probes, posterior.solve(probes, self.limits).value)
