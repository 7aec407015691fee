"""Per-pixel error bars from posterior draws."""

import math

from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.stencil import blur

# A few draws give a speckled map. Pooling over this width, for one draw, calms it.
POOLING_WIDTH = 1.4
UNIFORM_PHASE_STD = math.pi / math.sqrt(3)


def combine_sets(mean: Array, draws: Array) -> tuple[Array, Array]:
    """Join (contrast, set, *grid) images: their root sum of squares, with the first's phase."""
    xp = namespace(mean)
    magnitude = xp.linalg.vector_norm(mean, axis=1)
    phase = _direction(mean[:, 0, ...])
    directions = mean / xp.clip(magnitude, min=1e-30)[:, None, ...]
    return magnitude * phase, xp.sum(xp.conj(directions) * draws, axis=2) * phase


def error_maps(mean: Array, draws: Array) -> tuple[Array, Array, Array]:
    """E|x − mean|², and the standard deviations of the magnitude and of the phase."""
    xp, ndim = namespace(mean), mean.ndim - 1
    turned = draws * xp.conj(_direction(mean))
    # This keeps the number of values behind each pixel's estimate the same.
    width = POOLING_WIDTH / draws.shape[0] ** (1 / ndim)
    along, across = (
        blur(xp.mean(part**2, axis=0), width, ndim) for part in (xp.real(turned), xp.imag(turned))
    )
    phase_std = xp.sqrt(across) / xp.maximum(
        xp.abs(mean), xp.sqrt(across) / UNIFORM_PHASE_STD + 1e-30
    )
    return along + across, xp.sqrt(along), phase_std


def _direction(values: Array) -> Array:
    xp, magnitude = namespace(values), namespace(values).abs(values)
    return xp.where(magnitude > 1e-30, values / xp.clip(magnitude, min=1e-30), xp.ones_like(values))
