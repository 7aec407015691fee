"""Ways to estimate the posterior covariance from linear solves."""

from collections.abc import Callable

import numpy as np

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.inference.warm_start import WarmStart
from mrisbl.linalg.arrays import Array, add_scaled
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.operator import Operator

Estimator = Callable[[Posterior], PosteriorSamples]


class Draws:
    """`count` draws from N(0, A⁻¹), by solving with a right-hand side whose covariance is A.

    Every call reuses the same noise and starts from the last draws. Fresh noise would waste
    that start, and truncated CG would then give draws that are too small.
    """

    def __init__(self, count: int, limits: Limits, rng: np.random.Generator) -> None:
        self.count, self.limits, self.rng = count, limits, rng
        self.noise: tuple[Array, Array] | None = None
        self.operator: Operator | None = None
        self.solver = WarmStart()

    def __call__(
        self, posterior: Posterior, widening: float = 1.0, limits: Limits | None = None
    ) -> PosteriorSamples:
        """With `widening`: the mean's errors, if the truth is that much wider than the prior."""
        rhs = self.right_hand_side(posterior, widening)
        self.solver.scale(widening**0.5)
        return PosteriorSamples(self.solver.solve(posterior, rhs, limits or self.limits).value)

    def right_hand_side(self, posterior: Posterior, widening: float) -> Array:
        likelihood, prior = posterior.likelihood, posterior.prior
        if self.noise is None:
            self.noise = (
                likelihood.white_noise(self.rng, self.count),
                prior.white_noise(self.rng, self.count, likelihood.backprojection),
            )
        if likelihood.operator is not self.operator:
            self.operator = likelihood.operator
            self.projected_noise = self.operator.adjoint(self.noise[0])
        rhs = prior.perturbation(self.noise[1])
        rhs *= widening**0.5
        return add_scaled(rhs, likelihood.weight**0.5, self.projected_noise)
