"""The default: the pooled, locally correlated prior, refitted from one posterior draw."""

from functools import partial
from typing import cast

import numpy as np

from mrisbl.inference.engine import Schedule
from mrisbl.inference.estimators import Draws
from mrisbl.inference.pooled import PooledPrior, Pooling
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import ImagePrior, SeparatePriors
from mrisbl.linalg import fields
from mrisbl.linalg.arrays import TINY, Array, leading, namespace, spatial_axes
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.channels import ChannelLayout, to_channels
from mrisbl.linalg.stationary import StationaryWavelet, cosine_filters
from mrisbl.linalg.stencil import blur
from mrisbl.linalg.wavelets import wavelet_filters
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model, noise_pause
from mrisbl.mri.precondition import ImagePreconditioner, band_spectra
from mrisbl.mri.settings import Settings
from mrisbl.mri.uncertainty import with_coarse_errors

ITERATIONS = 30
TOLERANCE = 0.1  # of the error bar
MOMENTUM = 0.85
STEPS, ONE_COIL_STEPS, PARTIAL_FOURIER_STEPS = 4, 6, 8
ONE_SIDED = 0.15  # share of the samples with no opposite from which a scan is partial Fourier
DRAW_STEPS, REUSE_FROM = 0.75, 4
SOLVED = 5e-5  # CG stops at a step that gains less than this share of the posterior's variance
# Up to this ratio of the data's precision to the prior's, the steps above are enough.
EASY_RATIO = 6.0
CLEAN_STIFFNESS, MOST_STIFFNESS, SPOT_RATIO = 16.0, 1000.0, 20.0
# Aliasing inflates the first image's detail, and a tight start removes it soonest.
STARTING_SHARE = 0.1
# Spokes and spirals alias as faint texture in every band, which a looser prior takes for detail.
OFF_GRID_STRENGTH = 1.5
BAND_WIDTHS = {2: 1.05, 3: 0.8}  # in a volume, a voxel has more near neighbours to pool


def build(likelihood: CoilLikelihood, settings: Settings, rng: np.random.Generator) -> Model:
    encoding, start = likelihood.operator, likelihood.first_image
    transform = _transform(encoding.grid, settings)
    preconditioner = ImagePreconditioner(encoding, band_spectra(transform, start))
    strength = settings.strength * (1 if encoding.samplings[0].is_cartesian else OFF_GRID_STRENGTH)
    pooling = Pooling(strength=strength, band_width=BAND_WIDTHS[len(encoding.grid)])

    def first_prior(images: Array) -> PooledPrior:
        variances = _starting_variances(images, transform, preconditioner)
        layout = ChannelLayout.suiting(images)
        return PooledPrior.uncorrelated(variances, transform, layout, pooling)

    if len(encoding.coils.sets) == 1:
        prior: PooledPrior | SeparatePriors = first_prior(start)
    else:
        prior = SeparatePriors([first_prior(x) for x in namespace(start).unstack(start, axis=1)])
    steps = settings.cg_steps or _steps(encoding)
    # Steps that the user asks for are taken, no more and no fewer.
    solved = 0.0 if settings.cg_steps else SOLVED
    stiffness = None if settings.cg_steps else partial(_stiffness, preconditioner)
    schedule = Schedule(
        iterations=settings.iterations or ITERATIONS,
        tolerance=1e-5,
        limits=Limits(steps, decrease=solved),
        momentum=MOMENTUM,
        spread_tolerance=TOLERANCE if settings.tolerance is None else settings.tolerance,
        reuse_from=REUSE_FROM,
        noise_pause=noise_pause(likelihood),
    )
    return Model(
        Posterior(likelihood, prior, preconditioner, stiffness),
        Draws(1, Limits(max(round(DRAW_STEPS * steps), 1), decrease=solved), rng),
        schedule,
        start,
        draws=settings.draws or 1,
        draw_limits=Limits(3 * steps, decrease=solved / 10),
        guide=partial(_rough_variance, preconditioner),
        correction=with_coarse_errors,
    )


def _steps(encoding: Encoding) -> int:
    """Filling one side of k-space from the other takes CG longer."""
    if encoding.output_shape[1] == 1:
        return ONE_COIL_STEPS
    frequencies = np.concatenate([s.frequencies for s in encoding.samplings], axis=1)
    both_sides = np.minimum(frequencies.max(1), -frequencies.min(1))
    one_sided = np.mean(abs(frequencies) > both_sides[:, None], axis=1).max()
    return PARTIAL_FOURIER_STEPS if one_sided > ONE_SIDED else STEPS


def _measured_precision(likelihood: CoilLikelihood) -> tuple[Array, Array]:
    """The sampled share of k-space, and the coarse precision that the data give to that share."""
    encoding, xp = likelihood.operator, namespace(likelihood.data)
    density = xp.stack([sampling.density for sampling in encoding.samplings])
    share = xp.mean(xp.clip(density, max=1))
    energy = fields.coarsen(encoding.coils.sets[0].energy, len(encoding.grid))
    return share, xp.mean(likelihood.noise_precision) * xp.mean(density) / share * energy


def _stiffness(
    preconditioner: ImagePreconditioner, likelihood: CoilLikelihood, prior: ImagePrior
) -> float:
    """With several coils, the preconditioner misses what they cannot tell apart.

    There the prior alone holds the image, and the data outweigh it by the ratio κ. A pixel counts
    by the variance that it may hide, which is κ too, so one bright spot is not overlooked.
    """
    if likelihood.data.shape[1] == 1:
        return 1.0
    xp, (share, data) = namespace(likelihood.data), _measured_precision(likelihood)
    ratios = (
        share * data / xp.mean(fields.diagonal(preconditioner.sketches(prior)[0].local), axis=0)
    )
    weighted = float(xp.sum(ratios**2) / xp.clip(xp.sum(ratios), min=TINY))
    usual = float(xp.sort(xp.reshape(ratios, (-1,)), stable=False)[int(0.9 * ratios.size)])
    # A scan that is clean all over has little error left to remove. A spot's aliases are large.
    most = min(CLEAN_STIFFNESS * max(weighted / (SPOT_RATIO * usual + TINY), 1), MOST_STIFFNESS)
    return min(max(weighted / EASY_RATIO, 1.0), most)


def _rough_variance(preconditioner: ImagePreconditioner, posterior: Posterior) -> Array:
    """As if the data reached a share of each pixel, and the prior alone held the rest."""
    share, data = _measured_precision(cast(CoilLikelihood, posterior.likelihood))
    prior = preconditioner.sketches(cast(ImagePrior, posterior.prior))[0]
    alone = fields.diagonal(fields.invert(prior.local)[0])
    return prior.layout.per_image(share / (1 / alone + data) + (1 - share) * alone)


def _transform(grid: tuple[int, ...], settings: Settings) -> StationaryWavelet:
    """The finest level is a 3×3 cosine patch, whose bands can follow an edge, two planes deep.

    Coarser levels add nothing measurable to that, so they come only on request.
    """
    is_haar = settings.wavelet == "haar"
    coarse = cosine_filters(2) if is_haar else wavelet_filters(settings.wavelet)
    finest = [cosine_filters(size) for size in (2, 3, 3)[-len(grid) :]]
    levels = settings.levels or (1 if is_haar else 2)
    return StationaryWavelet(grid, [finest, *[coarse] * (levels - 1)])


def _starting_variances(
    images: Array, transform: StationaryWavelet, preconditioner: ImagePreconditioner
) -> Array:
    """The energy of the zero-filled image's bands, made up for the samples that each lacks."""
    xp, ndim = namespace(images), images.ndim - 1
    axes, channels = spatial_axes(ndim), xp.unstack(to_channels(images))
    energy = fields.coarsen(sum(transform.forward(x) ** 2 for x in channels), ndim) / len(channels)
    density = xp.mean(xp.clip(preconditioner.density, max=1), axis=0)
    whole = xp.clip(preconditioner.band_energies, min=TINY)  # a grid of 2 leaves bands empty
    sampled = xp.mean(preconditioner.spectra * density, axis=axes) / whole
    variances = blur(energy, 1, ndim) + xp.mean(energy, axis=axes, keepdims=True)
    return STARTING_SHARE * variances / leading(sampled + 1e-6, variances)
