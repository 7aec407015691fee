"""How an input is understood, as plain values."""

from typing import Any

import numpy as np

from mrisbl.scan import Measurement, Scan


def summarise(scan: Scan, preview: Measurement) -> dict[str, Any]:
    """Sampling is that of `preview`, one central slice or volume."""
    affine, covariance = scan.geometry.affine, scan.noise_covariance
    noise_std = None
    if covariance is not None:
        noise_std = np.sqrt(np.einsum("cii->ci", covariance).real.mean(1)).tolist()
    return {
        "format": scan.format,
        "axes": scan.data_sizes,
        "image_shape": scan.image_shape,
        "sampling": [_sampling(counts, bool(scan.shots)) for counts in preview.counts],
        "separate_calibration": preview.calibration is not None,
        "noise_std": noise_std,
        "voxel_size_mm": scan.geometry.voxel_size,
        "affine": None if affine is None else affine.tolist(),
        "notes": scan.notes,
    }


def _sampling(counts: np.ndarray, has_shots: bool) -> dict[str, Any]:
    """Off the grid, it counts the cells that a sample falls in."""
    measured = int(np.count_nonzero(counts))
    extent, axes = 1, range(counts.ndim)
    for axis in axes if measured else ():
        used = np.flatnonzero(counts.any(tuple(other for other in axes if other != axis)))
        extent *= int(used[-1] - used[0] + 1)
    return {
        "samples": measured,
        "acceleration": counts.size / measured if measured else None,
        "acceleration_without_padding": extent / measured if measured else None,
        "most_averages": 1 if has_shots else int(counts.max()),
    }
