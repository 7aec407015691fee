"""The posterior draws behind the error bars."""

import numpy as np

from mrisbl.inference.engine import Fit
from mrisbl.inference.estimators import Draws
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.cg import Limits
from mrisbl.recon.models import Model


def final_draws(model: Model, fit: Fit, widening: float, rng: np.random.Generator) -> Array:
    """(draw, contrast, ...). The draws that the iteration kept are converged further."""
    xp, posterior = namespace(fit.mean), fit.posterior
    draws = []
    if isinstance(model.estimator, Draws):
        model.estimator.limits = Limits(model.draw_limits.steps // 3)
        draws = list(xp.unstack(model.estimator(posterior, widening).vectors))[: model.draws]
    while len(draws) < model.draws:
        draws.append(Draws(1, model.draw_limits, rng)(posterior, widening).vectors[0, ...])
    return xp.stack(draws)
