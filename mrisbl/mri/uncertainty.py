"""Per-pixel error bars from posterior draws."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from mrisbl.inference.engine import Fit
from mrisbl.inference.estimators import Draws
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.warm_start import WarmStart
from mrisbl.linalg import fields
from mrisbl.linalg.arrays import (
    TINY,
    Array,
    leading,
    lengths,
    namespace,
    phase_factor,
    spatial_axes,
    squared_magnitude,
    to_device,
    to_host,
)
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.dispatch import is_on_host
from mrisbl.linalg.fft import filtered
from mrisbl.linalg.stencil import blur, smooth
from mrisbl.mri.calibration import Problem
from mrisbl.mri.coils import CoilMaps, CoilMapSets
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model
from mrisbl.scan import UNIFORM_PHASE_STD

# Widths in pixels, for one draw, over which the draws' energy is averaged: with a guide that
# supplies the fine detail, and without.
GUIDED_WIDTH, PLAIN_WIDTH = 7.0, 1.4
GUIDE_POWERS = (0.0, 0.25, 0.5, 0.75)
# A prior is surest where the image looks flat, but aliasing brings errors there from elsewhere.
SCATTERED_SHARE = 0.05


def posterior_images(
    problem: Problem,
    model: Model,
    fit: Fit,
    widening: float,
    rng: np.random.Generator,
    maps_given: bool,
) -> dict[str, Array]:
    """The fields of a Reconstruction."""
    xp, maps = namespace(fit.mean), problem.maps[0, ...]
    mean, images = xp.astype(fit.mean, xp.complex64, copy=False), {"maps": maps}
    draws = xp.zeros_like(mean)[None, ...]
    if model.draws:
        draws = final_draws(model, fit, widening, rng)
    if model.correction:
        draws = model.correction(draws, cast(CoilLikelihood, fit.posterior.likelihood).operator)
    scales = leading(to_device(problem.scales.astype(np.float32), maps), maps)
    if problem.maps.shape[0] > 1:
        # Where a map has faded out, its image is only the prior's guess.
        images["sets"] = mean * lengths(problem.maps, 1) * scales[:, None, ...]
        mean, draws = combine_sets(mean, draws, problem.maps)
    elif maps_given:
        unseen = xp.where(xp.any(maps != 0, axis=0), xp.zeros_like(mean), mean)
        mean, draws = mean - unseen, draws + unseen
    images["mean"] = mean * scales
    if not model.draws:
        return images
    guide = model.guide(fit.posterior) if model.guide else None
    extra = map_variance(problem, fit, mean)
    variance, magnitude_std, phase_std = error_maps(mean, draws, guide, extra)
    return images | {
        "variance": variance * scales**2,
        "magnitude_std": magnitude_std * scales,
        "phase_std": phase_std,
        "draws": draws * scales,
    }


def combine_sets(mean: Array, draws: Array, maps: Array) -> tuple[Array, Array]:
    """Join (contrast, set, *grid) images: the root sum of squares of the coil images that they
    give, with the first set's phase. The draws are joined to first order."""
    xp = namespace(mean)
    overlaps = xp.sum(xp.conj(maps)[:, None, ...] * maps, axis=2)
    pulls = xp.sum(overlaps * mean[:, None, ...], axis=2)
    magnitude = xp.sqrt(xp.clip(xp.real(xp.sum(xp.conj(mean) * pulls, axis=1)), min=TINY))
    phase = phase_factor(mean[:, 0, ...])
    return magnitude * phase, xp.sum(xp.conj(pulls) * draws, axis=2) * (phase / magnitude)


def error_maps(
    mean: Array, draws: Array, guide: Array | None, extra: Array | float = 0.0
) -> tuple[Array, Array, Array]:
    """E|x − mean|², and the standard deviations of the magnitude and of the phase.

    `guide` is a coarse (contrast, *grid) map that the variance is expected to resemble. `extra`
    is the variance of each real part from causes that the draws do not know of.
    """
    xp, ndim = namespace(mean), mean.ndim - 1
    turned = draws * xp.conj(phase_factor(mean))
    energies = [xp.mean(part**2, axis=0) for part in (xp.real(turned), xp.imag(turned))]
    # More draws give a sharper map with the same number of values behind each pixel.
    sharpening = draws.shape[0] ** (1 / ndim)
    if guide is None:
        along, across = (blur(energy, PLAIN_WIDTH / sharpening, ndim) for energy in energies)
    else:
        along, across = (_guided(energy, guide, GUIDED_WIDTH / sharpening) for energy in energies)
    along, across = along + extra, across + extra
    lever = xp.maximum(xp.abs(mean), xp.sqrt(across) / UNIFORM_PHASE_STD + TINY)
    return along + across, xp.sqrt(along), xp.sqrt(across) / lever


def sampling_error(n_draws: int, ndim: int, guided: bool) -> float:
    """The least relative standard error of a standard deviation: that of independent pixels."""
    width = GUIDED_WIDTH if guided else PLAIN_WIDTH
    return 1 / math.sqrt(2 * max((2 * math.sqrt(math.pi) * width) ** ndim, n_draws))


def _guided(energy: Array, guide: Array, width: float) -> Array:
    """A power of the guide, brought to the draws' local level. They choose the likeliest power."""
    xp, ndim = namespace(energy), energy.ndim - 1
    coarse = fields.coarsen(energy, ndim)
    shapes = [guide**power for power in GUIDE_POWERS]
    candidates = [shape * blur(coarse / shape, width / 2, ndim) + TINY for shape in shapes]
    best = min(candidates, key=lambda map_: float(xp.mean(xp.log(map_) + coarse / map_)))
    best += SCATTERED_SHARE * (xp.mean(best, axis=spatial_axes(ndim), keepdims=True) - best)
    return blur(fields.enlarge(best, energy.shape[1:]), 0.7, ndim)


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
        longer, trial.solver = replace(limits, steps=2 * limits.steps), WarmStart()
        shorter, draw = draw, trial(posterior, widening, longer)
        if draw.total() < SETTLED_GROWTH * shorter.total():
            break
        limits = longer
    return limits, draw.vectors[0, ...]


# True error variance over the draws'. Deep in a gap, the draws of several coils are smaller still.
USUAL, COARSEST, COARSEST_WITH_COILS = 0.8, 3.5, 10.0
SCALE = 0.15  # cycles for each pixel, over which the coarsest gives way to the usual
COIL_REACH = 3  # samples around a measured one that several coils tell of


def with_coarse_errors(draws: Array, encoding: Encoding) -> Array:
    """Of (draw, contrast, ..., *grid) draws. Measured frequencies stay as they are."""
    axes, n_coils = spatial_axes(len(encoding.grid)), encoding.output_shape[1]
    measured = np.stack([to_host(sampling.density) for sampling in encoding.samplings]).clip(max=1)
    reach = np.arange(-COIL_REACH, COIL_REACH + 1)
    nearby = smooth(measured, reach, np.full(len(reach), 1 / len(reach)), len(axes))
    unreached = (1 - n_coils * nearby).clip(0) if n_coils > 1 else 1
    squares = sum(k**2 for k in np.ix_(*map(np.fft.fftfreq, encoding.grid)))
    excess = (COARSEST_WITH_COILS if n_coils > 1 else COARSEST) - USUAL
    ratios = USUAL + excess * np.exp(-squares / SCALE**2) * unreached
    gains = np.sqrt(measured + (1 - measured) * ratios, dtype=np.float32)
    for_each_set = np.expand_dims(gains, tuple(range(1, draws.ndim - gains.ndim)))
    return filtered(draws, to_device(for_each_set, draws), axes)


GHOST_SHARE = 0.5  # of the error in a filled centre of k-space, which reaches the image as ghosts
LIMITS = Limits(5)
POOLING_WIDTH = 2.0  # pixels
# Both estimates come from the same samples, so their difference shows only part of their error.
UNSEEN = 4.0


def map_variance(problem: Problem, fit: Fit, mean: Array) -> Array:
    """Of each real part of the (contrast, *grid) mean."""
    if problem.other_maps:
        return _disagreement(fit, mean, problem.other_maps())
    xp = namespace(mean)
    power = xp.mean(squared_magnitude(mean), axis=spatial_axes(mean.ndim - 1), keepdims=True)
    return (GHOST_SHARE * problem.calibration_miss) ** 2 * power


def _disagreement(fit: Fit, mean: Array, other_maps: Array) -> Array:
    """Solve again with a second estimate of the (set, coil, *grid) maps, and compare magnitudes."""
    xp, likelihood = namespace(mean), cast(CoilLikelihood, fit.posterior.likelihood)
    coils = CoilMapSets([CoilMaps(one) for one in xp.unstack(other_maps)])
    energy = float(xp.mean(likelihood.operator.coils.sets[0].energy))
    mixing = to_device(np.linalg.pinv(likelihood.colouring), mean, mean.dtype)
    # After compression, `colouring` has a gain of its own.
    mixing *= (energy / float(xp.mean(coils.mixed(mixing).sets[0].energy))) ** 0.5
    other = likelihood.remeasured(Encoding(coils.mixed(mixing), likelihood.encoding.samplings))
    images = replace(fit.posterior, likelihood=other).mean(LIMITS, fit.mean[None, ...]).value
    difference = xp.abs(combine_sets(images[0, ...], images, other_maps)[0]) - xp.abs(mean)
    return UNSEEN * blur(difference**2, POOLING_WIDTH, mean.ndim - 1)
