"""The posterior draws behind the error bars."""

import math
from dataclasses import replace

import numpy as np

from mrisbl.inference.engine import Fit
from mrisbl.inference.estimators import Draws
from mrisbl.inference.posterior import Posterior
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.dispatch import is_on_host
from mrisbl.mri.models import Model

SETTLED_GROWTH = 1.1  # of a draw's energy, when CG gets twice the steps
MOST_DOUBLINGS = 3
WORTH_A_TRIAL = 12  # draws: the trial costs as much as two more
DEVICE_BATCH = 8  # draws in one solve; the host takes one, which stays in cache


def final_draws(model: Model, fit: Fit, widening: float, rng: np.random.Generator) -> Array:
    """(draw, contrast, ...). The iteration's own come first."""
    xp, posterior = namespace(fit.mean), fit.posterior
    draws = _kept_draws(model, fit, widening)[: model.draws]
    limits = model.draw_limits
    if model.draws >= WORTH_A_TRIAL and not limits.tolerance:
        limits, draw = settled_limits(posterior, limits, widening, rng)
        draws.append(draw)
    while len(draws) < model.draws:
        count = min(model.draws - len(draws), 1 if is_on_host(fit.mean) else DEVICE_BATCH)
        # The noise is drawn one by one, so that it is the same on any device.
        sides = [Draws(1, limits, rng).right_hand_side(posterior, widening) for _ in range(count)]
        draws += xp.unstack(posterior.solve(xp.concat(sides), limits).value)
    return xp.stack(draws)


def _kept_draws(model: Model, fit: Fit, widening: float) -> list[Array]:
    """They get the steps that they still lack beside a fresh draw, and more if they must widen."""
    if not isinstance(model.estimator, Draws):
        return []
    spread, wanted = fit.spread, model.draw_limits.steps
    lacking = wanted - len(fit.changes) * model.estimator.limits.steps
    steps = max(lacking, round(wanted / 2 * min(math.log2(widening), 1)))
    if steps or widening > 1:
        spread = model.estimator(fit.posterior, widening, Limits(steps))
    return list(namespace(fit.mean).unstack(spread.vectors))


def settled_limits(
    posterior: Posterior, limits: Limits, widening: float, rng: np.random.Generator
) -> tuple[Limits, Array]:
    """CG grows a draw from zero. Find the steps after which one stops growing, and keep it."""
    trial = Draws(1, limits, rng)
    draw = trial(posterior, widening)
    for _ in range(MOST_DOUBLINGS):
        longer, trial.draws = replace(limits, steps=2 * limits.steps), None
        shorter, draw = draw, trial(posterior, widening, longer)
        if draw.total() < SETTLED_GROWTH * shorter.total():
            break
        limits = longer
    return limits, draw.vectors[0, ...]
