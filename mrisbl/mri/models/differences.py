"""Sparse Bayesian learning on finite differences, with precisions shared by the contrasts.

It is the model of Bilgic, Goyal and Adalsteinsson's multi-contrast Bayesian compressed sensing,
solved for the image itself, so that no differences have to be integrated afterwards.
"""

import numpy as np

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.linalg.arrays import Array, components, namespace, squared_magnitude
from mrisbl.linalg.stencil import Differences, blur
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model, one_draw_model
from mrisbl.mri.precondition import ImagePreconditioner, band_spectra
from mrisbl.mri.real import RealPreconditioner
from mrisbl.mri.settings import Settings

STRENGTH = 1.4  # a redundant transform needs more than plain EM's 1
STEPS = 8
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
    inverse = preconditioner(encoding, band_spectra(transform, start))
    return one_draw_model(Posterior(likelihood, prior, inverse), start, STEPS, settings, rng)
