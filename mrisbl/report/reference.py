"""Reference images from fully sampled coil images, (coil, *grid).

They share no code with the reconstruction's coil maps, so that a fault there shows as error.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from mrisbl.linalg.arrays import squared_magnitude

TILE = 3  # pixels along each axis that share their coil weights
WINDOWS = {2: 7, 3: 5}  # side of the neighbourhood that gives the weights, by number of axes
POWER_ITERATIONS = 4


def root_sum_of_squares(images: np.ndarray) -> np.ndarray:
    peak = abs(images).max() or 1  # squares of raw values may leave float32's range
    return peak * np.sqrt(squared_magnitude(images / peak).sum(0))


def weighted_combination(images: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Magnitude along given coil sensitivities, whose own scale does not matter."""
    length = root_sum_of_squares(maps)
    return abs((maps.conj() / np.where(length > 0, length, 1) * images).sum(0))


def adaptive_combination(images: np.ndarray) -> tuple[np.ndarray, float]:
    """Magnitude along the local dominant coil pattern (Walsh et al. 2000), and the noise variance.

    The variance is that of a complex sample, from what the pattern leaves unexplained. It is NaN
    for one coil, which leaves nothing.
    """
    n_coils, *grid = images.shape
    if n_coils == 1:
        return abs(images[0]), math.nan
    peak = abs(images).max() or 1
    side = WINDOWS[len(grid)]
    margin = (side - TILE) // 2
    padding = [(margin, margin + -n % TILE) for n in grid]
    padded = np.pad(np.moveaxis(images, 0, -1), [*padding, (0, 0)], "reflect")
    padded /= peak
    windows = sliding_window_view(padded, (side,) * len(grid), tuple(range(len(grid))))
    windows = windows[(slice(None, None, TILE),) * len(grid)]
    magnitude = np.empty([TILE * n for n in windows.shape[: len(grid)]], np.float32)
    unexplained = []
    for row, row_windows in enumerate(windows):
        tiles = row_windows.shape[: len(grid) - 1]
        samples = row_windows.reshape(*tiles, n_coils, -1)
        weights = _dominant_pattern(samples)
        centre = samples[..., samples.shape[-1] // 2]
        unexplained.append(
            squared_magnitude(centre - weights * np.vecdot(weights, centre)[..., None]).sum(-1)
        )
        for axis in range(len(tiles)):
            weights = weights.repeat(TILE, axis)
        pixels = padded[(slice(margin, -margin),) * len(grid)][TILE * row : TILE * (row + 1)]
        magnitude[TILE * row : TILE * (row + 1)] = abs(np.vecdot(weights, pixels))
    # Noise in the other n_coils - 1 directions has a gamma distribution.
    variance = float(np.median(unexplained) / special.gammaincinv(n_coils - 1, 0.5))
    return peak * magnitude[tuple(map(slice, grid))], variance * float(peak) ** 2


def _dominant_pattern(samples: np.ndarray) -> np.ndarray:
    """The leading left singular vector of each (coil, sample) matrix."""
    brightest = squared_magnitude(samples).sum(-2, keepdims=True).argmax(-1, keepdims=True)
    pattern = _unit(np.take_along_axis(samples, brightest, -1))
    adjoint = samples.conj().mT
    for _ in range(POWER_ITERATIONS):
        pattern = _unit(samples @ _unit(adjoint @ pattern))
    return pattern[..., 0]


def _unit(columns: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(columns, axis=-2, keepdims=True)
    return columns / np.where(length > 0, length, 1)
