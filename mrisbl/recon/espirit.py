"""Coil sensitivities by ESPIRiT (Uecker et al., 2014), never cropped to a support."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrisbl.errors import DataError
from mrisbl.linalg.arrays import spatial_axes
from mrisbl.recon.mixing import gram, principal_coil

REGION = 24  # central samples along each axis
KERNELS = (6, 5, 4, 3)  # the largest for which enough whole patches were measured is used
PATCHES_PER_TAP = 1.5
# Kernels count as signal above both this share of the strongest and this multiple of the noise.
LEAST_SHARE, NOISE_MARGIN = 0.002, 1.5
# The pixel operators are smooth, so their eigenvectors are found on a grid of this size.
COARSE, COARSE_FOR_TWO_SETS = 32, 96
# A second eigenvalue near 1 marks tissue that folds over. Its map fades in over this range.
SECOND_SET = (0.5, 0.9)
FOLDED_ENERGY = 1e-3  # share of the image's energy from which a second set pays


def estimate_maps(
    kspace: np.ndarray, mask: np.ndarray, grid: tuple[int, ...], noise_std: float, most_sets: int
) -> np.ndarray:
    """(set, coil, *grid) maps from the `central_region` of (contrast, coil, ...) k-space.

    The noise must be white. The first set has unit norm.
    """
    lags = _lag_matrices(_signal_projector(_whole_patches(kspace, mask), noise_std))
    values, vectors = _eigenvectors(lags, grid, COARSE)
    n_sets = 1
    if most_sets > 1 and _folded_energy(kspace, grid, values, vectors) > FOLDED_ENERGY:
        n_sets = 2
        values, vectors = _eigenvectors(lags, grid, COARSE_FOR_TWO_SETS)
    maps = np.stack(
        [_unit(_interpolate(_aligned(vectors[..., -1 - k], kspace), grid)) for k in range(n_sets)]
    )
    if n_sets > 1:
        maps[1] *= _interpolate(_second_weight(values), grid)
    return maps


def central_region(kspace: np.ndarray) -> tuple:
    """Around both the centre of the array and the peak, which can lie some samples away."""
    grid = kspace.shape[2:]
    near = [slice(max(n // 2 - REGION // 2, 0), n // 2 + REGION // 2) for n in grid]
    magnitude = abs(kspace[:, :, *near]).sum(1)
    energy = (magnitude / (magnitude.max(axis=spatial_axes(len(grid)), keepdims=True) + 1e-37)).sum(
        0
    )
    peak = np.unravel_index(energy.argmax(), energy.shape)
    shifts = [part.start + p - n // 2 for part, p, n in zip(near, peak, grid, strict=True)]
    return ..., *(
        slice(max(part.start + min(shift, 0), 0), part.stop + max(shift, 0))
        for part, shift in zip(near, shifts, strict=True)
    )


def _whole_patches(kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(patch, coil, *kernel) for every position at which all samples were measured."""
    axes = spatial_axes(mask.ndim - 1)
    for size in KERNELS:
        kernel = tuple(min(size, n) for n in mask.shape[1:])
        whole = sliding_window_view(mask, kernel, axes).all(axes)
        if whole.sum() >= PATCHES_PER_TAP * math.prod(kernel):
            return np.moveaxis(sliding_window_view(kspace, kernel, axes), 1, -len(axes) - 1)[whole]
    raise DataError(
        "no fully sampled block at the centre of k-space to estimate coil maps from; "
        "give them with --maps"
    )


def _signal_projector(patches: np.ndarray, noise_std: float) -> np.ndarray:
    """A soft projection on the span of the patches: a sharp cut makes the maps erratic."""
    rows = patches.reshape(len(patches), -1)
    if len(rows) < rows.shape[1]:
        energies, mixtures = np.linalg.eigh(rows.conj() @ rows.T)
        basis = _unit(rows.T @ mixtures)
    else:
        energies, basis = np.linalg.eigh(rows.T @ rows.conj())
    noise = NOISE_MARGIN * noise_std * sum(map(math.sqrt, rows.shape))
    # However noisy the scan, its strongest kernels must remain.
    threshold = np.clip(noise**2, LEAST_SHARE**2 * energies[-1], 0.1 * energies[-1])
    weights = 1 - 1 / (1 + (energies / threshold) ** 2)
    basis = (basis * np.sqrt(weights))[:, weights > 1e-3].astype(np.complex64)
    return (basis @ basis.conj().T).reshape(patches.shape[1:] * 2)


def _lag_matrices(projector: np.ndarray) -> np.ndarray:
    """The projector averaged over positions: a (*lag, coil, coil) convolution."""
    n_coils, *kernel = projector.shape[: projector.ndim // 2]
    lags = np.zeros((*(2 * k - 1 for k in kernel), n_coils, n_coils), np.complex64)
    blocks = projector.reshape(n_coils, *kernel, n_coils, -1)
    for number, position in enumerate(np.ndindex(*kernel)):
        window = (slice(k - 1 - p, 2 * k - 1 - p) for k, p in zip(kernel, position, strict=True))
        lags[*window] += np.moveaxis(blocks[..., number], 0, -2)
    return lags / math.prod(kernel)


def _eigenvectors(
    lags: np.ndarray, grid: tuple[int, ...], size: int
) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.eigh(_in_image(lags, grid, [min(n, size) for n in grid]))


def _in_image(spectrum: np.ndarray, grid: tuple[int, ...], coarse: list[int]) -> np.ndarray:
    """The Fourier sum of a few central frequencies, (*frequency, ...), on a coarse grid."""
    for axis, (n, m) in enumerate(zip(grid, coarse, strict=True)):
        frequencies = np.arange(spectrum.shape[axis]) - spectrum.shape[axis] // 2
        turns = np.outer(np.arange(m) / m - (n // 2) / n, frequencies)
        spectrum = _along(np.exp(2j * np.pi * turns), spectrum, axis)
    return spectrum


def _second_weight(values: np.ndarray) -> np.ndarray:
    return np.interp(values[..., -2], SECOND_SET, (0, 1)).astype(np.float32)[None]


def _folded_energy(
    kspace: np.ndarray, grid: tuple[int, ...], values: np.ndarray, vectors: np.ndarray
) -> float:
    """The share of the low-resolution coil images that only a second set would explain."""
    spectrum = np.moveaxis(kspace, (0, 1), (-2, -1))
    images = _in_image(spectrum, grid, list(values.shape[:-1]))
    second = (images * vectors[..., None, :, -2].conj()).sum(-1)
    folded = values[..., -2] > SECOND_SET[1]
    return float(np.linalg.norm(second[folded]) / np.linalg.norm(images)) ** 2


def _aligned(vectors: np.ndarray, kspace: np.ndarray) -> np.ndarray:
    """(coil, *grid), turned to a smooth phase, that of the principal coil, to be interpolated."""
    principal = principal_coil(gram(kspace.swapaxes(0, 1)))
    turned = vectors * np.exp(-1j * np.angle(vectors @ principal.conj()))[..., None]
    return np.moveaxis(turned, -1, 0)


def _interpolate(coarse: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """Periodic Catmull-Rom splines along all axes but the first."""
    for axis, n in enumerate(grid, 1):
        m = coarse.shape[axis]
        distance = abs((np.arange(n)[:, None] * m / n - np.arange(m) + m / 2) % m - m / 2)
        near = (1.5 * distance - 2.5) * distance**2 + 1
        far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
        coarse = _along(np.select([distance < 1, distance < 2], [near, far]), coarse, axis)
    return np.ascontiguousarray(coarse)


def _along(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(np.tensordot(matrix.astype(array.dtype), array, (1, axis)), 0, axis)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors * (1 / np.maximum(np.linalg.norm(vectors, axis=0), 1e-20))
