"""CoFEM as published: an orthogonal wavelet, sign probes, precisions shared by the contrasts."""

import numpy as np

from mrisbl.inference.engine import Schedule
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.inference.probes import Probes
from mrisbl.linalg.arrays import leading, namespace
from mrisbl.linalg.cg import Limits, LinearMap
from mrisbl.linalg.wavelets import OrthogonalWavelet
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model, noise_pause
from mrisbl.mri.settings import Settings

LEVELS = 4
ITERATIONS = 12
TOLERANCE = 0.005
STEPS = 30
DRAWS = 4


def build(likelihood: CoilLikelihood, settings: Settings, rng: np.random.Generator) -> Model:
    grid, xp = likelihood.operator.grid, namespace(likelihood.data)
    wavelet = OrthogonalWavelet(grid, settings.wavelet, settings.levels or LEVELS)
    like = likelihood.noise_variance
    prior = DiagonalPrior(wavelet, xp.ones((1, *grid), dtype=like.dtype, device=like.device))
    limits = Limits(settings.cg_steps or STEPS, 1e-5)
    tolerance = TOLERANCE if settings.tolerance is None else settings.tolerance
    return Model(
        Posterior(likelihood, prior, _diagonal_inverse),
        Probes(settings.probes, limits, rng, wavelet),
        Schedule(
            settings.iterations or ITERATIONS,
            tolerance,
            limits,
            noise_pause=noise_pause(likelihood),
        ),
        likelihood.first_image,
        draws=settings.draws or DRAWS,
        draw_limits=limits,
    )


def _diagonal_inverse(likelihood: CoilLikelihood, prior: DiagonalPrior) -> LinearMap:
    xp, encoding = namespace(likelihood.data), likelihood.operator
    sampled = xp.stack([xp.mean(sampling.density) for sampling in encoding.samplings])
    data = likelihood.noise_precision * sampled * xp.mean(encoding.coils.sets[0].energy)
    inverse = 1 / (leading(data, prior.precision) + prior.precision)
    return lambda residual: prior.transform.adjoint(inverse * prior.transform.forward(residual))
