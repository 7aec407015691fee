"""Small patches of multi-coil k-space. They span few directions, because coils are smooth."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrisbl.linalg.arrays import TINY, Array, lengths, namespace, spatial_axes, to_device

POWER_STEPS = 20


def whole_positions(mask: np.ndarray, size: int) -> np.ndarray:
    """(contrast, *position): where all samples of a patch were measured."""
    axes = spatial_axes(mask.ndim - 1)
    return np.asarray(sliding_window_view(mask, kernel_shape(mask.shape[1:], size), axes).all(axes))


def patches(kspace: np.ndarray, size: int) -> np.ndarray:
    """A view of (contrast, coil, *grid) k-space as (contrast, *position, coil, *kernel)."""
    axes = spatial_axes(kspace.ndim - 2)
    windows = sliding_window_view(kspace, kernel_shape(kspace.shape[2:], size), axes)
    return np.moveaxis(windows, 1, -len(axes) - 1)


def soft_projection(rows: np.ndarray, shift_for: Callable[[float], complex]) -> np.ndarray:
    """Weights each direction of the rows' span by the real part of energy / (energy + shift).

    `shift_for` is given the largest energy. One inverse takes a third of the time of eigenvectors.
    """
    is_tall = len(rows) >= rows.shape[1]
    gram = rows.T @ rows.conj() if is_tall else rows.conj() @ rows.T
    shift, identity = shift_for(_largest_energy(gram)), np.eye(len(gram), dtype=np.float32)
    shifted = gram + np.complex128(shift) * identity
    if is_tall:
        weighted = (identity - shift * np.linalg.inv(shifted)).astype(rows.dtype)
    else:
        weighted = rows.T @ np.linalg.solve(shifted, rows.conj()).astype(rows.dtype)
    return (weighted + weighted.conj().T) / 2


def _largest_energy(gram: np.ndarray) -> float:
    vector = gram[:, gram.diagonal().real.argmax()]
    for _ in range(POWER_STEPS):
        vector = gram @ unit(vector)
    return max(float(np.linalg.norm(vector)), TINY)


def lag_matrices(projection: np.ndarray, patch_shape: tuple[int, ...]) -> np.ndarray:
    """A matrix among patches, averaged over positions: a (*lag, coil, coil) convolution."""
    n_coils, *kernel = patch_shape
    lags = np.zeros((*(2 * k - 1 for k in kernel), n_coils, n_coils), np.complex64)
    taps = np.moveaxis(projection.reshape(*patch_shape, *patch_shape), 0, len(kernel))
    for position in np.ndindex(*kernel):
        window = (slice(k - 1 - p, 2 * k - 1 - p) for k, p in zip(kernel, position, strict=True))
        lags[*window] += taps[..., *position]
    return lags / math.prod(kernel)


def in_image(spectrum: np.ndarray, grid: tuple[int, ...], coarse: list[int]) -> np.ndarray:
    """The Fourier sum of a few central frequencies, (*frequency, ...), on a coarse grid."""
    for axis, (n, m) in enumerate(zip(grid, coarse, strict=True)):
        frequencies = np.arange(spectrum.shape[axis]) - spectrum.shape[axis] // 2
        turns = np.outer(np.arange(m) / m - (n // 2) / n, frequencies)
        spectrum = along(np.exp(2j * np.pi * turns), spectrum, axis)
    return spectrum


def along(matrix: np.ndarray, array: Array, axis: int) -> Array:
    xp = namespace(array)
    product = xp.tensordot(to_device(matrix, array, array.dtype), array, axes=((1,), (axis,)))
    return xp.moveaxis(product, 0, axis)


def unit(vectors: Array) -> Array:
    return vectors * (1 / namespace(vectors).clip(lengths(vectors, 0), min=1e-20))


def kernel_shape(grid: tuple[int, ...], size: int) -> tuple[int, ...]:
    """A patch must be able to move along a short axis, or it shows nothing of the coils there."""
    return tuple(min(size, max(n // 2, 1)) for n in grid)
