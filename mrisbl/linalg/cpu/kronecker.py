"""Kernels that filter, weight and return without storing the coefficients."""

import numpy as np

from mrisbl.linalg.cpu.fields import cell_lines, mix, select_cells
from mrisbl.linalg.cpu.lanes import LANES, load, store
from mrisbl.linalg.cpu.lines import (
    apply_taps,
    as_lines,
    copy_rows,
    from_lines,
    gather,
    kernel,
    neighbours,
    padded,
    scatter,
    single,
)
from mrisbl.linalg.stencil import Stencil


def _arguments(x: np.ndarray, stencil: Stencil, *fields: np.ndarray) -> list[np.ndarray]:
    grid = stencil.input_shape
    lines = [as_lines(array, len(grid)) for array in (x, *fields)]
    return [*lines, cell_lines(grid), *neighbours(x, stencil.offsets), single(stencil.taps)]


def weighted_adjoint(
    u: np.ndarray, stencil: Stencil, channels: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    result = _weighted(*_arguments(u, stencil, channels, bands), single(stencil.taps.T), False)
    return from_lines(result, u.shape[:1], stencil.input_shape, u.dtype)


def weighted_normal(
    x: np.ndarray, stencil: Stencil, channels: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    result = _weighted(*_arguments(x, stencil, channels, bands), single(stencil.taps.T), True)
    return from_lines(result, x.shape[:1], stencil.input_shape, x.dtype)


@kernel
def _weighted(
    values: np.ndarray,
    channels: np.ndarray,
    bands: np.ndarray,
    cells: np.ndarray,
    sources: np.ndarray,
    shifts: np.ndarray,
    taps: np.ndarray,
    transposed_taps: np.ndarray,
    is_image: bool,
) -> np.ndarray:
    n_lines, n_bands, n = len(values), len(taps), values.shape[2]
    n_channels = values.shape[1] if is_image else values.shape[1] // n_bands
    result = np.zeros((n_lines, n_channels, n), np.float32)
    by_channel, by_band = padded(*channels.shape[1:]), padded(*bands.shape[1:])
    block = len(by_channel) // n_channels
    patches = padded(n_channels * len(shifts), n)
    width = LANES if is_image else n
    u, mixed = padded(n_channels * n_bands, width), padded(n_channels * n_bands, width)
    for line in range(n_lines):
        select_cells(by_channel, channels, cells, line)
        select_cells(by_band, bands, cells, line)
        if is_image:
            gather(patches, values, sources[line], shifts)
        else:
            copy_rows(u, values[line])
        for x in range(0, n, LANES):
            at = 0 if is_image else x
            if is_image:
                apply_taps(u, at, taps, patches, x)
            mix(mixed, by_band, n_bands, x, u, at, 1)
            mix(u, by_channel, block, x, mixed, at, n_bands)
            apply_taps(patches, x, transposed_taps, u, at)
        scatter(patches, result, sources[line], shifts)
    return result


def weighted_moments(
    images: np.ndarray, stencil: Stencil, channels: np.ndarray, bands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    arguments = _arguments(images, stencil, channels, bands)
    by_cell = np.argsort(cell_lines(stencil.input_shape), kind="stable")
    by_channel, by_band = _moments(*arguments, len(channels), by_cell)
    return (
        from_lines(by_channel, channels.shape[:2], channels.shape[2:], images.dtype),
        from_lines(by_band, bands.shape[:2], bands.shape[2:], images.dtype),
    )


@kernel
def _moments(
    images: np.ndarray,
    channels: np.ndarray,
    bands: np.ndarray,
    cells: np.ndarray,
    sources: np.ndarray,
    shifts: np.ndarray,
    taps: np.ndarray,
    n_channels: int,
    order: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    n_values, n_bands, n = images.shape[1], len(taps), images.shape[2]
    channel_means, band_means = np.empty_like(channels), np.empty_like(bands)
    by_channel, by_band = padded(*channels.shape[1:]), padded(*bands.shape[1:])
    block = len(by_channel) // n_channels
    channel_sums, band_sums = padded(len(by_channel), n), padded(len(by_band), n)
    patches = padded(n_values * len(shifts), n)
    u, mixed = padded(n_values * n_bands, LANES), padded(n_values * n_bands, LANES)
    n_lines, done = len(cells), 0
    for cell in range(len(bands)):
        copy_rows(by_channel, channels[cell])
        copy_rows(by_band, bands[cell])
        count = 0
        while done < n_lines and cells[order[done]] == cell:
            line, done, count = order[done], done + 1, count + 1
            gather(patches, images, sources[line], shifts)
            for x in range(0, n, LANES):
                apply_taps(u, 0, taps, patches, x)
                mix(mixed, by_band, n_bands, x, u, 0, 1)
                _add_products(channel_sums, x, u, mixed, block, n_bands)
                mix(mixed, by_channel, block, x, u, 0, n_bands)
                _add_products(band_sums, x, u, mixed, n_bands, 1)
        _take_means(channel_means[cell], channel_sums, block, n, count)
        _take_means(band_means[cell], band_sums, n_bands, n, count)
    return channel_means, band_means


@kernel
def _add_products(
    sums: np.ndarray, x: int, a: np.ndarray, b: np.ndarray, size: int, step: int
) -> None:
    """Add the lower triangles of a bᵀ, for all vectors with elements `step` rows apart."""
    length = len(sums) // size
    for i in range(length):
        block = i // size * size
        for j in range(block, i + 1):
            total = load(sums, (i * size + j - block, x))
            for group in range(0, len(a), length * step):
                for first in range(group, group + step):
                    total += load(a, (first + i * step, 0)) * load(b, (first + j * step, 0))
            store(sums, (i * size + j - block, x), total)


@kernel
def _take_means(out: np.ndarray, sums: np.ndarray, size: int, n: int, n_lines: int) -> None:
    """Turn lower triangles summed over lines into symmetric means of cells, and clear them."""
    share = np.float32(0.5 / n_lines)
    for i in range(len(sums) // size):
        block, row = i // size * size, i % size
        for j in range(row + 1):
            fine, lower, upper = (
                sums[i * size + j],
                out[i * size + j],
                out[(block + j) * size + row],
            )
            if n % 2:
                fine[n] = fine[n - 1]
            for x in range(len(lower)):
                lower[x] = upper[x] = share * (fine[2 * x] + fine[2 * x + 1])
            fine[:] = 0
