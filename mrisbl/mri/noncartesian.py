"""What non-Cartesian data need around the solve: mended shots, a grid and calibration data."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.fft

from mrisbl.linalg.arrays import central
from mrisbl.mri.echo import CENTRED, central_calibration, echo_offset, recentred_calibration
from mrisbl.mri.nonuniform import on_grid
from mrisbl.mri.overhang import needed_widths
from mrisbl.mri.spokes import ShotErrors, shot_errors
from mrisbl.scan import Measurement, Reconstruction, nearest_cells

WEAKEST_GAIN = 0.25  # a weaker shot is left out, as its noise would be raised too far
CONTRADICTION = (
    "the shots disagree where they meet at the centre of k-space, so the trajectory probably has "
    "the wrong angles or order, or the contrast changed during the scan"
)


def reconstruct_noncartesian(
    measurement: Measurement, solve: Callable[[Measurement], Reconstruction]
) -> Reconstruction:
    """Mend the shots, `solve` on a grid that holds the object, and report what was found."""
    assert measurement.trajectory is not None
    grid = measurement.counts.shape[1:]
    errors = [
        shot_errors(path, kspace, max(grid[-2:]))
        for path, kspace in zip(measurement.trajectory, measurement.kspace, strict=True)
    ]
    wide = prepared(_mended(measurement, errors))
    corrections = _corrections(errors)
    is_calibrated_plane = len(grid) == 2 and wide.calibration is not None and wide.calibration.any()
    if is_calibrated_plane and (offset := echo_offset(wide)) > CENTRED:
        wide = replace(wide, calibration=recentred_calibration(wide, solve))
        corrections["echo_offset"] = (
            f"calibrated the coil maps around echoes up to {offset:.0f} samples from the centre"
        )
    return _reported(_cropped(solve(wide), wide.counts.shape[1:], grid), errors, corrections)


def _mended(measurement: Measurement, errors: list[ShotErrors]) -> Measurement:
    if all(found.shifts is None and found.gains is None for found in errors):
        return measurement
    paths, kspace = np.array(measurement.trajectory), measurement.kspace.copy()
    for path, samples, found in zip(paths, kspace, errors, strict=True):
        if found.shifts is not None:
            path[..., -2:] += found.shifts[:, None]
        if found.gains is not None:
            samples *= np.where(abs(found.gains) < WEAKEST_GAIN, 0, 1 / found.gains)[:, None]
    counts = Measurement.along(paths, kspace, measurement.counts.shape[1:]).counts
    return replace(measurement, kspace=kspace, counts=counts, trajectory=paths)


def _corrections(errors: list[ShotErrors]) -> dict[str, str]:
    texts = defaultdict(list)
    for contrast, found in enumerate(errors):
        for name, text in found.corrections().items():
            texts[name].append(f"{text} in contrast {contrast}" if len(errors) > 1 else text)
    return {name: "; ".join(parts) for name, parts in texts.items()}


def _reported(
    result: Reconstruction, errors: list[ShotErrors], corrections: dict[str, str]
) -> Reconstruction:
    diagnostics = result.diagnostics
    misfits = [found.misfit for found in errors if found.misfit is not None]
    checks = diagnostics.checks | ({"shot_misfit": max(misfits)} if misfits else {})
    corrections = corrections | diagnostics.corrections
    diagnostics = replace(diagnostics, checks=checks, corrections=corrections)
    if not any(found.contradictory for found in errors):
        return replace(result, diagnostics=diagnostics)
    # This cause lies behind any other that the solve has found.
    return replace(result, diagnostics=replace(diagnostics, failure=None)).failed(CONTRADICTION)


def prepared(measurement: Measurement) -> Measurement:
    """On a grid that holds the whole object, with what its coil maps will come from."""
    assert measurement.trajectory is not None
    grid, taken = measurement.counts.shape[1:], measurement.taken
    if not taken.any():
        return measurement
    if on_grid((measurement.trajectory[taken] * grid).T).all():
        return _cartesian(measurement, measurement.trajectory)
    if measurement.maps is not None:
        return measurement
    # The contrasts differ, so their samples cannot be pooled. The one with the most serves.
    best = taken.sum((1, 2)).argmax()
    points, samples = measurement.trajectory[best, taken[best]], measurement.kspace[best]
    samples = samples[:, taken[best]] / np.float32(abs(samples).max())
    wide = tuple(
        n if width == 1 else scipy.fft.next_fast_len(math.ceil(n * width), real=True)
        for n, width in zip(grid, needed_widths(points * grid, samples), strict=True)
    )
    result = Measurement.along(measurement.trajectory, measurement.kspace, wide)
    calibration = central_calibration(result) if len(samples) > 1 else None
    return replace(result, calibration=calibration, phase_reference=measurement.phase_reference)


def _cropped(
    result: Reconstruction, wide: tuple[int, ...], grid: tuple[int, ...]
) -> Reconstruction:
    """Back from the `wide` grid, whose unitary transform gave the image another scale."""
    kept, gain = central(wide, grid), math.sqrt(math.prod(grid) / math.prod(wide))
    images: dict[str, Any] = {
        name: values[kept] * gain ** {"variance": 2, "phase_std": 0, "maps": 0}.get(name, 1)
        for name, values in vars(result).items()
        if isinstance(values, np.ndarray)
    }
    return replace(result, **images)


def _cartesian(measurement: Measurement, trajectory: np.ndarray) -> Measurement:
    grid = measurement.counts.shape[1:]
    kspace = np.zeros((*measurement.kspace.shape[:2], measurement.counts[0].size), np.complex64)
    for total, samples, points in zip(kspace, measurement.kspace, trajectory, strict=True):
        np.add.at(total.T, nearest_cells(points, grid), np.moveaxis(samples, 0, -1))
    kspace = kspace.reshape(*kspace.shape[:2], *grid)
    kspace /= np.maximum(measurement.counts, 1)[:, None]
    return replace(measurement, kspace=kspace, trajectory=None)
