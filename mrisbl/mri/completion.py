"""Fill the gaps in the centre of k-space, where too little of it is whole to calibrate from.

The missing samples get the values that give the patches the lowest rank. The rank's stand-in is
log det(patch covariance + floor), which reweighted least squares lowers while the floor sinks
to the noise. The contrasts share that covariance, but need not look alike.
Arrays are (contrast, coil, *region) k-space and its (contrast, *region) mask.
"""

import math
from functools import partial

import numpy as np

from mrisbl.errors import DataError
from mrisbl.linalg.arrays import central, spatial_axes
from mrisbl.linalg.cg import Limits, conjugate_gradients
from mrisbl.linalg.fft import fft, ifft
from mrisbl.mri.patches import in_image, lag_matrices, patches, soft_projection, whole_positions

KERNEL = 3  # larger ones take longer and fill no better
FLOORS = 0.1 * 0.6 ** np.arange(20)  # of the strongest kernel's energy, one for each round
STEPS = Limits(10)
LARGEST_MISS = 0.1  # relative error of the filled centre beyond which images show ghosts
CORE = 8  # samples along each axis, among which some must be neighbours


def completed(kspace: np.ndarray, mask: np.ndarray, noise_std: float) -> np.ndarray:
    """Measured samples stay as they are."""
    axes = spatial_axes(mask.ndim - 1)
    # Unknown samples all around keep the convolution from joining opposite edges.
    border = [(0, 0)] * 2 + [(KERNEL - 1, KERNEL - 1)] * len(axes)
    filled = np.pad(kspace, border)
    missing = ~np.pad(mask[:, None], border)
    region, grid = central(filled.shape, mask.shape[1:]), filled.shape[2:]
    for share in FLOORS:
        windows = patches(filled[region], KERNEL)
        shape = windows.shape[mask.ndim :]
        rows = windows.reshape(-1, math.prod(shape))
        projection = soft_projection(rows, partial(_floor, share, noise_std**2 * len(rows)))
        lags = lag_matrices(projection, shape)
        signal = np.fft.ifftshift(in_image(lags, grid, list(grid)), range(len(grid)))
        rest = np.moveaxis(np.eye(shape[0], dtype=np.float32) - signal, (-1, -2), (0, 1)).copy()

        def gradient(values: np.ndarray, rest: np.ndarray = rest) -> np.ndarray:
            images = ifft(values, axes)
            return fft((rest * images[:, :, None]).sum(1), axes, overwrite=True) * missing

        filled -= conjugate_gradients(gradient, gradient(filled), STEPS).value
    return filled[region]


def _floor(share: float, noise: float, largest: float) -> float:
    return max(share * largest, noise)


def checked_residual(filled: np.ndarray, mask: np.ndarray, noise_std: float) -> float:
    """`validation_residual`, for a centre so sparse that it may have to be refused."""
    # Without neighbouring lines, even in interleaved contrasts, an object moved by a share of the
    # field of view gives the same samples, once its maps are moved and its contrasts turned.
    core = mask[central(mask.shape, tuple(min(CORE, n) for n in mask.shape[1:]))]
    miss = (
        validation_residual(filled, mask, noise_std) if whole_positions(core, 2).any() else math.inf
    )
    if not miss < LARGEST_MISS:
        raise DataError(
            "too little of the centre of k-space was measured to estimate coil maps that can be "
            "trusted; give them with --maps"
        )
    return miss


def validation_residual(filled: np.ndarray, mask: np.ndarray, noise_std: float) -> float:
    """Cross-validation: sample the filled centre with the mask moved by one step, and fill that.

    A centre that the samples determine comes back. One that is aliased or invented does not.
    """
    edges = [np.diff(mask, axis=axis).sum() for axis in range(1, mask.ndim)]
    gapped = [axis for axis, count in enumerate(edges, 1) if 2 * count >= max(edges)]
    misses = []
    for moved in (np.roll(mask, 1, gapped[0]), np.roll(mask, -1, gapped[-1])):
        again = completed(filled * moved[:, None], moved, noise_std)
        noise = noise_std**2 * filled.shape[1] * np.sum(~moved)
        misses.append(math.sqrt(max(np.linalg.norm(again - filled) ** 2 - noise, 0)))
    return float(np.mean(misses) / np.linalg.norm(filled))
