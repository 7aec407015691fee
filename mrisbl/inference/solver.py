"""EM's two steps, with the shortcuts that make them cheap. None moves EM's fixed point."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from mrisbl.inference.estimators import Estimator
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.inference.warm_start import WarmStart
from mrisbl.linalg.arrays import Array, to_host
from mrisbl.linalg.cg import Limits, LinearMap, Solution

# Improves the precisions and the start of the next solve, without new variances.
InnerLoop = Callable[..., tuple[Posterior, Array]]
STEADY_NOISE = 0.15  # a refit that moves every noise variance by less than this share


@dataclass(frozen=True)
class Schedule:
    """How long to iterate, and which shortcuts to take."""

    iterations: int  # at most
    tolerance: float  # stop once the mean changes by less than this share of its norm
    limits: Limits  # of each solve for the mean
    momentum: float = 0.0  # each solve starts this share of the last change further on
    spread_tolerance: float = 0.0  # or by less than this share of its own uncertainty
    # From this iteration on, every second one keeps the last samples and preconditioner.
    reuse_from: float = math.inf
    noise_pause: int = 0  # refits of the likelihood to skip after a steady one
    warm_start: bool = True


class Solver:
    def __init__(
        self,
        estimator: Estimator,
        schedule: Schedule,
        start: Array | None = None,
        inner_loop: InnerLoop | None = None,
    ) -> None:
        self.estimator, self.schedule, self.inner_loop = estimator, schedule, inner_loop
        self._mean = WarmStart(None if start is None else start[None, ...], schedule.momentum)
        self._iteration, self._pause = 0, 0
        self._reusable: tuple[LinearMap | None, PosteriorSamples] | None = None

    def e_step(self, posterior: Posterior) -> tuple[Solution, PosteriorSamples]:
        """The mean, as a batch of one, and samples of the covariance."""
        self._iteration += 1
        schedule, since = self.schedule, self._iteration - self.schedule.reuse_from
        if not (self._reusable and since >= 0 and since % 2 == 0):
            self._reusable = posterior.approximate_inverse, self.estimator(posterior)
        inverse, spread = self._reusable
        if not schedule.warm_start:
            return posterior.mean(schedule.limits), spread
        rhs = posterior.rhs[None, ...]
        return self._mean.solve(posterior, rhs, schedule.limits, inverse), spread

    def m_step(self, posterior: Posterior, mean: Array, spread: PosteriorSamples) -> Posterior:
        likelihood = self._refitted(posterior.likelihood, mean, spread)
        prior = posterior.prior.refit(mean, spread)
        posterior = replace(posterior, likelihood=likelihood, prior=prior)
        if self.inner_loop:
            start = mean if self._mean.start is None else self._mean.start[0, ...]
            posterior, moved = self.inner_loop(posterior, start)
            self._mean.move_to(moved[None, ...])
        return posterior

    def _refitted(self, old: Likelihood, mean: Array, spread: PosteriorSamples) -> Likelihood:
        if self._pause:
            self._pause -= 1
            return old
        new = old.refit(mean, spread)
        if self.schedule.noise_pause and new.operator is old.operator:
            moved = abs(to_host(new.noise_variance / old.noise_variance) - 1).max()
            self._pause = self.schedule.noise_pause if moved < STEADY_NOISE else 0
        return new
