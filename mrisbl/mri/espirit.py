"""Coil sensitivities by ESPIRiT (Uecker et al., 2014), never cropped to a support."""

import math
from typing import NamedTuple

import numpy as np

from mrisbl.linalg.arrays import TINY, Array, namespace, phase_factor, spatial_axes, to_device
from mrisbl.mri.completion import checked_residual, completed, validation_residual
from mrisbl.mri.patches import (
    along,
    in_image,
    kernel_shape,
    lag_matrices,
    patches,
    soft_projection,
    unit,
    whole_positions,
)
from mrisbl.mri.virtual_coils import gram

# Positions of whole patches, for each sample of a patch. With fewer than the first the gaps are
# filled, and with fewer than the second a poor filling is refused.
AMPLE_PATCHES, FEW_PATCHES = 4, 1.5
# Kernels count as signal above both this share of the strongest and this multiple of the noise.
LEAST_SHARE, NOISE_MARGIN = 0.002, 1.5
# The pixel operators are smooth, so their eigenvectors are found on a grid of this size.
COARSE = {1: 32, 2: 96}  # by the number of sets
# With more coils than this, only a few leading eigenvectors are sought, by subspace iteration.
MANY_COILS, SUBSPACE, SWEEPS = 12, 5, 3
# A second eigenvalue near 1 marks tissue that folds over. Its map fades in over this range.
SECOND_SET = (0.5, 0.9)
FOLDED_ENERGY = 1e-3  # share of the image's energy from which a second set pays


class Recipe(NamedTuple):
    region: int = 24  # central samples along each axis
    kernel: int = 6
    sets: int | None = None  # None: two if tissue folds over


ONE_SET = Recipe(sets=1)
SECOND_OPINION = Recipe(region=16, kernel=5, sets=2)


def estimate_maps(
    kspace: np.ndarray,
    mask: np.ndarray,
    grid: tuple[int, ...],
    noise_std: float,
    recipe: Recipe,
    like: Array,
) -> tuple[Array, float]:
    """(set, coil, *grid) maps from the `central_region` of (contrast, coil, ...) k-space, and
    the relative error of that region where its gaps had to be filled.

    The noise must be white. The first set has unit norm. The eigenproblems are small and
    stay on the host; the maps reach their full size on the device of `like`.
    """
    whole = whole_positions(mask, recipe.kernel)
    plenty = whole.any(0).sum() / math.prod(kernel_shape(mask.shape[1:], recipe.kernel))
    miss = 0.0
    if plenty < AMPLE_PATCHES and not mask.all():
        kspace, whole = completed(kspace, mask, noise_std), np.ones_like(whole)
        miss = (checked_residual if plenty < FEW_PATCHES else validation_residual)(
            kspace, mask, noise_std
        )
    lags = _signal_lags(patches(kspace, recipe.kernel)[whole], noise_std)
    n_sets = recipe.sets or 1
    values, vectors = _eigenvectors(lags, grid, COARSE[n_sets])
    if not recipe.sets and _folded_energy(kspace, grid, values, vectors, noise_std) > FOLDED_ENERGY:
        n_sets = 2
        values, vectors = _eigenvectors(lags, grid, COARSE[n_sets])
    maps = [_full_size(vectors[..., -1 - k], kspace, grid, like) for k in range(n_sets)]
    if n_sets > 1:
        maps[1] *= _interpolate(to_device(_second_weight(values), like), grid)
    return namespace(like).stack(maps), miss


def central_region(kspace: np.ndarray, size: int) -> tuple:
    """Around both the centre of the array and the peak, which can lie some samples away."""
    grid = kspace.shape[2:]
    near = [slice(max(n // 2 - size // 2, 0), n // 2 + size // 2) for n in grid]
    magnitude = abs(kspace[:, :, *near]).sum(1)
    peaks = magnitude.max(axis=spatial_axes(len(grid)), keepdims=True)
    energy = (magnitude / (peaks + 1e-37)).sum(0)
    if not energy.any():
        return ..., *near
    peak = np.unravel_index(energy.argmax(), energy.shape)
    shifts = [part.start + p - n // 2 for part, p, n in zip(near, peak, grid, strict=True)]
    return ..., *(
        slice(max(part.start + min(shift, 0), 0), part.stop + max(shift, 0))
        for part, shift in zip(near, shifts, strict=True)
    )


def _signal_lags(whole: np.ndarray, noise_std: float) -> np.ndarray:
    """A soft projection on the span of the patches: a sharp cut makes the maps erratic."""
    rows = whole.reshape(len(whole), -1)
    noise = NOISE_MARGIN * noise_std * sum(map(math.sqrt, rows.shape))

    def shift_for(largest: float) -> complex:
        """Imaginary, for weights of 1 / (1 + (threshold / energy)²)."""
        # However noisy the scan, its strongest kernels must remain.
        return 1j * min(max(noise**2, LEAST_SHARE**2 * largest), 0.1 * largest)

    return lag_matrices(soft_projection(rows, shift_for), whole.shape[1:])


def _eigenvectors(
    lags: np.ndarray, grid: tuple[int, ...], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """At each pixel the largest eigenvalues, rising, and their vectors as columns."""
    operators = in_image(lags, grid, [min(n, size) for n in grid])
    if lags.shape[-1] <= MANY_COILS:
        return np.linalg.eigh(operators)
    basis = np.linalg.eigh(operators.mean(tuple(range(len(grid)))))[1][:, -SUBSPACE:]
    for _ in range(SWEEPS):
        basis = np.linalg.qr(operators @ (operators @ (operators @ basis))).Q
    values, inside = np.linalg.eigh(basis.conj().mT @ operators @ basis)
    return values, basis @ inside


def _second_weight(values: np.ndarray) -> np.ndarray:
    return np.interp(values[..., -2], SECOND_SET, (0, 1)).astype(np.float32)[None]


def _folded_energy(
    kspace: np.ndarray,
    grid: tuple[int, ...],
    values: np.ndarray,
    vectors: np.ndarray,
    noise_std: float,
) -> float:
    """The share of the low-resolution coil images that only a second set would explain."""
    spectrum = np.moveaxis(kspace, (0, 1), (-2, -1))
    images = in_image(spectrum, grid, list(values.shape[:-1]))
    second = (images * vectors[..., None, :, -2].conj()).sum(-1)
    # In a plane of little but noise, every eigenvalue nears 1.
    signal = np.maximum(abs(second) ** 2 - 9 * noise_std**2 * kspace[0, 0].size, 0)
    return float(
        signal[values[..., -2] > SECOND_SET[1]].sum() / (np.linalg.norm(images) ** 2 + TINY)
    )


def _full_size(
    vectors: np.ndarray, kspace: np.ndarray, grid: tuple[int, ...], like: Array
) -> Array:
    """Unit (coil, *grid) vectors from (*coarse, coil) ones, each of an arbitrary phase.

    The projection of a fixed virtual coil on them has no such phase, and can be interpolated.
    It vanishes at some points, where the image would get a ripple, so a second one fills in.
    """
    xp, virtual = namespace(like), np.linalg.eigh(gram(kspace.swapaxes(0, 1)))[1]
    projections = (vectors * (vectors.conj() @ virtual[:, k])[..., None] for k in (-1, -2))
    first, second = (
        _interpolate(to_device(np.moveaxis(one, -1, 0), like, like.dtype), grid)
        for one in projections
    )
    return unit(first + second * phase_factor(xp.sum(xp.conj(second) * first, axis=0)))


def _interpolate(coarse: Array, grid: tuple[int, ...]) -> Array:
    """Periodic Catmull-Rom splines along all axes but the first."""
    for axis, n in enumerate(grid, 1):
        m = coarse.shape[axis]
        distance = abs((np.arange(n)[:, None] * m / n - np.arange(m) + m / 2) % m - m / 2)
        near = (1.5 * distance - 2.5) * distance**2 + 1
        far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
        coarse = along(np.select([distance < 1, distance < 2], [near, far]), coarse, axis)
    xp = namespace(coarse)
    return xp.reshape(xp.reshape(coarse, (-1,)), coarse.shape)  # in C order
