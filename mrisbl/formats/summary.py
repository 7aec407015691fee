"""How an input is understood, as plain values."""

import math
from typing import Any

import numpy as np

from mrisbl.scan import Measurement, Scan


def summarise(scan: Scan, preview: Measurement) -> dict[str, Any]:
    """Sampling is that of `preview`, one central slice or volume."""
    affine, covariance = scan.geometry.affine, scan.noise_covariance
    n_units = math.prod(scan.stack_shape)
    noise_std = None
    if covariance is not None:
        noise_std = np.sqrt(np.einsum("cii->ci", covariance).real.mean(1)).tolist()
    return {
        "format": scan.format,
        "axes": dict(scan.sizes),
        "image_shape": scan.crop or scan.grid,
        "sampling": [_sampling(counts) for counts in preview.counts],
        "separate_calibration": preview.calibration is not None,
        "noise_std": noise_std,
        "voxel_size_mm": scan.geometry.voxel_size,
        "affine": None if affine is None else affine.tolist(),
        "units": n_units,
        "kspace_bytes_per_unit": 8 * math.prod(scan.sizes.values()) // n_units,
        "notes": scan.notes,
    }


def _sampling(counts: np.ndarray) -> dict[str, Any]:
    measured = int(np.count_nonzero(counts))
    extent, axes = 1, range(counts.ndim)
    for axis in axes if measured else ():
        used = np.flatnonzero(counts.any(tuple(other for other in axes if other != axis)))
        extent *= int(used[-1] - used[0] + 1)
    return {
        "samples": measured,
        "acceleration": counts.size / measured if measured else None,
        "acceleration_without_padding": extent / measured if measured else None,
        "most_averages": int(counts.max()),
    }
