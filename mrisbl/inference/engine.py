"""The loop behind every method: solve for fixed precisions, then refit them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from mrisbl.errors import SolverError
from mrisbl.inference.estimators import Estimator
from mrisbl.inference.momentum import Momentum
from mrisbl.inference.posterior import Estimate, Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, dot, namespace
from mrisbl.linalg.cg import Limits

# Improves the precisions and the start of the next solve, without new variances.
InnerLoop = Callable[[Any, Array], tuple[Posterior, Array]]


@dataclass(frozen=True)
class Schedule:
    """How long to iterate."""

    iterations: int  # at most
    tolerance: float  # stop once the mean changes by less than this share of its norm
    limits: Limits  # of each solve for the mean
    momentum: float = 0.0  # each solve starts this share of the last change further on
    spread_tolerance: float = 0.0  # or by less than this share of its own uncertainty
    # From this iteration on, every second one keeps the last spread and preconditioner.
    thrifty_from: float = math.inf

    def is_thrifty(self, iteration: int) -> bool:
        return iteration >= self.thrifty_from and (iteration - self.thrifty_from) % 2 == 0


@dataclass(frozen=True)
class Fit:
    """The state after a solve. `mean` and `spread` belong to `posterior`."""

    posterior: Posterior
    mean: Array
    spread: PosteriorSamples
    changes: list[float]  # relative, one for each iteration
    converged: bool
    step: Array  # the last change of the mean


def iterate(
    posterior: Posterior,
    estimator: Estimator,
    schedule: Schedule,
    start: Array | None = None,
    callback: Callable[[Fit], None] | None = None,
    inner_loop: InnerLoop | None = None,
) -> Fit:
    """Alternate solving and refitting until the mean settles."""
    xp = namespace(posterior.likelihood.data)
    previous = xp.zeros_like(posterior.likelihood.backprojection) if start is None else start
    momentum = Momentum(schedule.momentum)
    guess = None if start is None else Estimate(start[None, ...])
    changes: list[float] = []
    fit: Fit | None = None
    while True:
        if fit and schedule.is_thrifty(len(changes) + 1):
            posterior.borrow_from(fit.posterior)
            solution, spread = posterior.mean(schedule.limits, guess), fit.spread
        else:
            solution, spread = posterior.mean(schedule.limits, guess), estimator(posterior)
        mean = solution.value[0, ...]
        step = mean - previous
        changes = [*changes, _relative_norm(step, mean)]
        settled = changes[-1] <= schedule.tolerance or _within(step, spread, schedule)
        # The first solve shows only how good the start was, not whether the prior has settled.
        converged = len(changes) > 1 and settled
        fit = Fit(posterior, mean, spread, changes, converged, step)
        if callback:
            callback(fit)
        if converged or len(changes) >= schedule.iterations:
            return fit
        likelihood = posterior.likelihood.refit(mean, spread)
        prior = posterior.prior.refit(mean, spread)
        posterior = replace(posterior, likelihood=likelihood, prior=prior)
        guess = momentum(solution)
        if inner_loop:
            posterior, moved = inner_loop(posterior, guess.value[0, ...])
            guess = Estimate(moved[None, ...])
        previous = mean


def _within(step: Array, spread: PosteriorSamples, schedule: Schedule) -> bool:
    if not schedule.spread_tolerance:
        return False
    return dot(step, step) <= schedule.spread_tolerance**2 * spread.total()


def _relative_norm(step: Array, mean: Array) -> float:
    moved, size = dot(step, step), dot(mean, mean)
    if not math.isfinite(size):
        raise SolverError("the solver diverged; check the noise level and the scale of the data")
    return math.sqrt(moved / size) if size else 0.0
