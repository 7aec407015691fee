"""Coil maps for a measurement: which samples they come from, their scale and their phase."""

import numpy as np

from mrisbl.errors import DataError
from mrisbl.linalg.arrays import Array, lengths, namespace, phase_factor
from mrisbl.linalg.fft import to_image
from mrisbl.mri.espirit import Recipe, central_region, estimate_maps
from mrisbl.mri.patches import along
from mrisbl.scan import Measurement

FEWEST_PARTITIONS = 12  # with fewer, a volume is too thin for ESPIRiT along z


def estimated_maps(
    measurement: Measurement,
    gains: np.ndarray,
    mixing: np.ndarray,
    noise_std: float,
    recipe: Recipe,
    like: Array,
) -> tuple[Array, float]:
    """As `estimate_maps` gives them. `gains` bring each contrast to the units of `noise_std`."""
    kspace, mask = measurement.kspace, measurement.mask
    if measurement.calibration is not None:
        kspace = measurement.calibration[None]
        mask = (kspace != 0).any(1)
        if not mask.any():
            raise DataError("the calibration scan is empty; give coil maps with --maps")
        gains = np.sqrt([mask.size]) / np.linalg.norm(kspace.astype(np.complex128))
    xp, grid = namespace(like), mask.shape[1:]
    if len(mixing) == 1:
        return xp.ones((1, 1, *grid), dtype=like.dtype, device=like.device), 0.0

    def from_centre(kspace: np.ndarray, mask: np.ndarray) -> tuple[Array, float]:
        region = central_region(kspace, recipe.region)
        scaled = [gain * samples for gain, samples in zip(gains, kspace[region], strict=True)]
        mixed = np.stack([np.tensordot(mixing, one.astype(np.complex64), 1) for one in scaled])
        return estimate_maps(mixed, mask[region], mask.shape[1:], noise_std, recipe, like)

    if len(grid) == 2 or not _has_planes(mask):
        return from_centre(kspace, mask)
    # A slab does not wrap around as k-space assumes, so each of its planes calibrates alone.
    hybrid = np.unstack(to_image(kspace, [2]), axis=2)
    planes, misses = zip(*(from_centre(plane, mask.max(1)) for plane in hybrid), strict=True)
    n_sets = max(plane.shape[0] for plane in planes)
    maps = xp.zeros((n_sets, len(mixing), *grid), dtype=like.dtype, device=like.device)
    for number, plane in enumerate(planes):
        maps[: plane.shape[0], :, number, ...] = plane
    return maps, float(np.median(misses))


def _has_planes(mask: np.ndarray) -> bool:
    """Whether a (contrast, z, y, x) mask is the same at every z.

    A thin volume may also lack outer partitions, as in partial Fourier: that only blurs its planes.
    """
    partitions = mask.max((2, 3))
    if not partitions.all() and (
        mask.shape[1] >= FEWEST_PARTITIONS or np.diff(partitions).sum(1).max() > 2
    ):
        return False
    return np.array_equal(mask, partitions[..., None, None] & mask.any(1, keepdims=True))


def standardised(
    mixed_maps: Array, colouring: np.ndarray, phase_reference: np.ndarray
) -> tuple[Array, Array]:
    """The maps for the input's coils and for the virtual ones, scaled and turned alike.

    The image becomes the input coils' root sum of squares, with the phase of `phase_reference`.
    """
    xp = namespace(mixed_maps)
    maps = xp.stack([along(colouring, one, 0) for one in xp.unstack(mixed_maps)])
    turns = xp.conj(phase_factor(along(phase_reference.conj()[None], maps, 1)))
    gains = lengths(mixed_maps, 1) / xp.clip(lengths(maps, 1), min=1e-20)
    factors = turns * gains[:, None, ...]
    return maps * factors, mixed_maps * factors
