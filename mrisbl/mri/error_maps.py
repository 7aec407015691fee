"""Per-pixel error bars from posterior draws."""

import math

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import TINY, Array, namespace, phase_factor, spatial_axes
from mrisbl.linalg.stencil import blur
from mrisbl.scan import UNIFORM_PHASE_STD

# Widths in pixels, for one draw, over which the draws' energy is averaged: with a guide that
# supplies the fine detail, and without.
GUIDED_WIDTH, PLAIN_WIDTH = 7.0, 1.4
GUIDE_POWERS = (0.0, 0.25, 0.5, 0.75)
# A prior is surest where the image looks flat, but aliasing brings errors there from elsewhere.
SCATTERED_SHARE = 0.05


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
