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
    """√Σ|image|² over the coils of (coil, *grid) `images`: a (*grid) magnitude in their units."""
    peak = abs(images).max() or 1  # squares of raw values may leave float32's range
    return peak * np.sqrt(squared_magnitude(images / peak).sum(0))


def weighted_combination(images: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """|Σ conj(map) · image| / √Σ|map|² over the coils: a (*grid) magnitude in the images' units.

    `images` and the sensitivities, `maps`, are both (coil, *grid).
    """
    length = root_sum_of_squares(maps)
    return abs((maps.conj() / np.where(length > 0, length, 1) * images).sum(0))


def adaptive_combination(images: np.ndarray) -> tuple[np.ndarray, float]:
    """Combine the coils along their local dominant pattern (Walsh et al. 2000).

    Args:
        images: (coil, y, x) or (coil, z, y, x) complex coil images.

    Returns:
        The (*grid) magnitude in the images' units, and the noise variance E|n|² of a complex
        sample. That comes from what the pattern leaves unexplained, and is NaN for one coil.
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
