"""Coil maps for a measurement: which samples they come from, their scale and their phase."""

import numpy as np

from mrisbl.errors import DataError
from mrisbl.linalg.fft import to_image
from mrisbl.recon.espirit import central_region, estimate_maps
from mrisbl.scan import Measurement


def estimated_maps(
    measurement: Measurement,
    gains: np.ndarray,
    mixing: np.ndarray,
    noise_std: float,
    most_sets: int,
) -> np.ndarray:
    """(set, mixture, *grid). `gains` bring each contrast to the units of `noise_std`."""
    kspace, mask = measurement.kspace, measurement.mask
    if measurement.calibration is not None:
        kspace = measurement.calibration[None]
        mask = (kspace != 0).any(1)
        if not mask.any():
            raise DataError("the calibration scan is empty; give coil maps with --maps")
        gains = np.sqrt([mask.size]) / np.linalg.norm(kspace.astype(np.complex128))
    grid = mask.shape[1:]
    if len(mixing) == 1:
        return np.ones((1, 1, *grid), np.complex64)

    def from_centre(kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        region = central_region(kspace)
        scaled = [gain * samples for gain, samples in zip(gains, kspace[region], strict=True)]
        mixed = np.stack([np.tensordot(mixing, one.astype(np.complex64), 1) for one in scaled])
        return estimate_maps(mixed, mask[region], mask.shape[1:], noise_std, most_sets)

    if len(grid) == 2 or np.diff(mask, axis=1).any():
        return from_centre(kspace, mask)
    # A slab does not wrap around as k-space assumes, so each of its planes calibrates alone.
    planes = [from_centre(plane, mask[:, 0]) for plane in np.unstack(to_image(kspace, [2]), axis=2)]
    maps = np.zeros((max(map(len, planes)), len(mixing), *grid), np.complex64)
    for number, plane in enumerate(planes):
        maps[: len(plane), :, number] = plane
    return maps


def standardised(
    mixed_maps: np.ndarray, colouring: np.ndarray, phase_reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The maps for the input's coils and for their mixtures, scaled and turned alike.

    The image becomes the input coils' root sum of squares, with the phase of `phase_reference`.
    """
    maps = np.stack([np.tensordot(colouring, one, 1) for one in mixed_maps])
    lengths = np.maximum(np.linalg.norm(maps, axis=1), 1e-20)
    turns = np.exp(-1j * np.angle(np.tensordot(phase_reference.conj(), maps, (0, 1))))
    factors = (turns * (np.linalg.norm(mixed_maps, axis=1) / lengths))[:, None]
    return maps * factors, mixed_maps * factors
