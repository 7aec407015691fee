"""Sparse Bayesian learning on finite differences, with precisions shared by the contrasts.

It is the model of Bilgic, Goyal and Adalsteinsson's multi-contrast Bayesian compressed sensing,
solved for the image itself, so that no differences have to be integrated afterwards.
"""

import numpy as np

from mrisbl.inference.engine import Schedule
from mrisbl.inference.estimators import Draws
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.linalg.arrays import Array, components, namespace, squared_magnitude
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.stencil import Differences, blur
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model, noise_pause
from mrisbl.mri.precondition import ImagePreconditioner, band_spectra
from mrisbl.mri.real import RealPreconditioner
from mrisbl.mri.settings import Settings

STRENGTH = 1.4  # a redundant transform needs more than plain EM's 1
ITERATIONS = 40
TOLERANCE = 0.001
MOMENTUM = 0.7
STEPS = 8
DRAWS = 2
# A free variance for each difference locks onto the first edges found, aliased ones included.
POOLING_WIDTH = 0.8  # pixels
FLOOR = 1e-5  # least variance, as a share of the mean


def build(likelihood: CoilLikelihood, settings: Settings, rng: np.random.Generator) -> Model:
    encoding, start = likelihood.operator, likelihood.first_image
    xp, ndim = namespace(start), len(encoding.grid)
    transform = Differences(encoding.grid)

    def rule(mean: Array, variance: Array) -> Array:
        moment = xp.mean(squared_magnitude(mean) + variance, axis=0, keepdims=True)
        pooled = blur(moment, POOLING_WIDTH, ndim) + FLOOR * xp.mean(moment) + 1e-14
        # There are `ndim` differences for each unknown.
        return STRENGTH * settings.strength / ndim * components(mean) / pooled

    edges = transform.forward(start)
    prior = DiagonalPrior(transform, rule(edges, xp.mean(squared_magnitude(edges))), rule)
    preconditioner = RealPreconditioner if settings.real else ImagePreconditioner
    steps = settings.cg_steps or STEPS
    tolerance = TOLERANCE if settings.tolerance is None else settings.tolerance
    return Model(
        Posterior(likelihood, prior, preconditioner(encoding, band_spectra(transform, start))),
        Draws(1, Limits(max(2 * steps // 3, 1)), rng),
        Schedule(
            settings.iterations or ITERATIONS,
            tolerance,
            Limits(steps),
            MOMENTUM,
            noise_pause=noise_pause(likelihood),
        ),
        start,
        draws=settings.draws or DRAWS,
        draw_limits=Limits(3 * steps),
    )
