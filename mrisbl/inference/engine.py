"""Expectation maximisation, the loop behind every method."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mrisbl.errors import SolverError
from mrisbl.inference.estimators import Estimator
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.inference.solver import InnerLoop, Schedule, Solver
from mrisbl.linalg.arrays import Array, dot

SLOWEST_RATE, OVERSHOOT = 0.85, 3.0


@dataclass(frozen=True)
class Fit:
    """The state after an E-step. `mean` and `spread` belong to `posterior`."""

    posterior: Posterior
    mean: Array
    spread: PosteriorSamples
    changes: list[float]  # of the mean, relative, one for each iteration
    converged: bool
    step: Array  # the last change of the mean
    cg_residual: float  # of the solve for the mean, relative to its right-hand side


def iterate(
    posterior: Posterior,
    estimator: Estimator,
    schedule: Schedule,
    start: Array | None = None,
    callback: Callable[[Fit], None] | None = None,
    inner_loop: InnerLoop | None = None,
) -> Fit:
    """Alternate the E-step, which finds the posterior for fixed precisions, and the M-step, which
    refits the precisions, until the mean settles.

    Args:
        posterior: The likelihood, and the prior to start from.
        estimator: Gives samples of a posterior's covariance, such as `Draws`.
        schedule: When to stop, and the options of CG.
        start: A guess of the mean, (task, *unknowns); zero without one.
        callback: Is given the fit after each E-step.
        inner_loop: Runs after each M-step, such as `double_loop.Newton`.
    """
    solver = Solver(estimator, schedule, start, inner_loop)
    previous: Array = 0.0 if start is None else start
    changes: list[float] = []
    while True:
        solution, spread = solver.e_step(posterior)
        mean = solution.value[0, ...]
        step = mean - previous
        changes = [*changes, _relative_norm(step, mean)]
        remaining = _remaining_steps(changes)
        settled = changes[-1] <= schedule.tolerance or _within(remaining * step, spread, schedule)
        if schedule.iterations == 1:
            converged = bool(solution.converged[0])
        else:
            # The first solve shows only how good the start was, not whether the prior has settled.
            converged = len(changes) > 1 and settled
        fit = Fit(posterior, mean, spread, changes, converged, step, float(solution.residuals[0]))
        if callback:
            callback(fit)
        if converged or len(changes) >= schedule.iterations:
            return fit
        posterior, previous = solver.m_step(posterior, mean, spread), mean


def _remaining_steps(changes: list[float]) -> float:
    """Changes that shrink by the factor r add up to r / (1 − r) times the last one.

    Momentum overshoots, so a part of that is never travelled.
    """
    if len(changes) < 2 or not changes[-2]:
        return 1.0
    rate = min(changes[-1] / changes[-2], SLOWEST_RATE)
    return max(rate / (1 - rate) / OVERSHOOT, 1.0)


def _within(step: Array, spread: PosteriorSamples, schedule: Schedule) -> bool:
    if not schedule.spread_tolerance:
        return False
    return dot(step, step) <= schedule.spread_tolerance**2 * spread.total()


def _relative_norm(step: Array, mean: Array) -> float:
    moved, size = dot(step, step), dot(mean, mean)
    if not math.isfinite(size):
        raise SolverError("the solver diverged; check the noise level and the scale of the data")
    return math.sqrt(moved / size) if size else 0.0
