"""Small patches of multi-coil k-space. They span few directions, because coils are smooth."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrisbl.linalg.arrays import Array, beside, lengths, namespace, spatial_axes


def whole_positions(mask: np.ndarray, size: int) -> np.ndarray:
    """(contrast, *position): where all samples of a patch were measured."""
    axes = spatial_axes(mask.ndim - 1)
    return np.asarray(sliding_window_view(mask, _kernel(mask.shape[1:], size), axes).all(axes))


def patches(kspace: np.ndarray, size: int) -> np.ndarray:
    """A view of (contrast, coil, *grid) k-space as (contrast, *position, coil, *kernel)."""
    axes = spatial_axes(kspace.ndim - 2)
    windows = sliding_window_view(kspace, _kernel(kspace.shape[2:], size), axes)
    return np.moveaxis(windows, 1, -len(axes) - 1)


def principal_kernels(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The energies, rising, and the unit columns that span the rows."""
    if len(rows) >= rows.shape[1]:
        return np.linalg.eigh(rows.T @ rows.conj())
    energies, mixtures = np.linalg.eigh(rows.conj() @ rows.T)
    return energies, unit(rows.T @ mixtures)


def lag_matrices(basis: np.ndarray, patch_shape: tuple[int, ...]) -> np.ndarray:
    """basis · basisᴴ averaged over positions: a (*lag, coil, coil) convolution."""
    n_coils, *kernel = patch_shape
    lags = np.zeros((*(2 * k - 1 for k in kernel), n_coils, n_coils), np.complex64)
    taps = basis.astype(np.complex64).reshape(*patch_shape, -1)
    rows = np.moveaxis(taps, 0, -2).reshape(len(basis), -1)
    for position in np.ndindex(*kernel):
        window = (slice(k - 1 - p, 2 * k - 1 - p) for k, p in zip(kernel, position, strict=True))
        lags[*window] += (rows @ taps[:, *position].conj().T).reshape(*kernel, n_coils, n_coils)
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
    product = xp.tensordot(beside(matrix, array, array.dtype), array, axes=((1,), (axis,)))
    return xp.moveaxis(product, 0, axis)


def unit(vectors: Array) -> Array:
    return vectors * (1 / namespace(vectors).clip(lengths(vectors, 0), min=1e-20))


def _kernel(grid: tuple[int, ...], size: int) -> tuple[int, ...]:
    return tuple(min(size, n) for n in grid)
