"""SENSE: least squares with the coil maps, and a ridge set by the image's own power."""

import numpy as np

from mrisbl.inference.double_loop import no_spread
from mrisbl.inference.engine import Schedule
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.linalg.arrays import namespace, squared_magnitude
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.operator import Identity
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model
from mrisbl.mri.settings import Settings

STEPS = 20


def build(likelihood: CoilLikelihood, settings: Settings, rng: np.random.Generator) -> Model:
    start, xp = likelihood.first_image, namespace(likelihood.data)
    ridge = DiagonalPrior(Identity(start.shape[1:]), 2 / xp.mean(squared_magnitude(start)))
    limits = Limits(settings.cg_steps or STEPS, 1e-4)
    return Model(
        Posterior(likelihood, ridge),
        no_spread,
        Schedule(1, 0, limits),
        start,
        draws=0,
        draw_limits=limits,
    )
