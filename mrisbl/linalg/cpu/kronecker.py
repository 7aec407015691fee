"""Kernels that filter, weight and return without storing the coefficients."""

import math

import numpy as np

from mrisbl.linalg.cpu import blocks
from mrisbl.linalg.cpu.banks import Bank, bank_of
from mrisbl.linalg.cpu.cells import (
    Margins,
    as_pairs,
    cell_lines,
    empty_blocks,
    empty_planes,
    extend,
    fold,
    from_blocks,
    margins_of,
    split_line,
    to_blocks,
)
from mrisbl.linalg.cpu.lanes import NARROW, column, put, spaced
from mrisbl.linalg.cpu.lines import as_lines, from_lines, kernel, part, zeros
from mrisbl.linalg.stencil import Details


def weighted_adjoint(
    u: np.ndarray, details: Details, channels: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    return _weighted(as_lines(u, u.ndim - 2), False, details, channels, bands)


def weighted_normal(
    x: np.ndarray, details: Details, channels: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    planes = extend(as_pairs(x, x.ndim - 1), margins_of(details, len(x)))
    return _weighted(planes.reshape(len(planes), 1, -1), True, details, channels, bands)


def weighted_moments(
    images: np.ndarray, details: Details, channels: np.ndarray, bands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    grid, margins = details.input_shape, margins_of(details, len(images) * images.shape[1])
    planes = extend(as_pairs(images, len(grid)), margins)
    by_cell = np.argsort(cell_lines(grid), kind="stable")
    by_channel, by_band = _moments(planes, margins, by_cell, *_arguments(details, channels, bands))
    return (
        from_lines(by_channel, channels.shape[:2], channels.shape[2:], channels.dtype),
        from_lines(by_band, bands.shape[:2], bands.shape[2:], bands.dtype),
    )


def _weighted(
    values: np.ndarray, is_image: bool, details: Details, channels: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    margins = margins_of(details, len(channels) // 2)
    arguments = _arguments(details, channels, bands)
    planes = _weigh(len(channels) // 2, values, is_image, margins, *arguments)
    return fold(planes, margins).view(np.complex64).reshape(-1, *details.input_shape)


def _arguments(details: Details, channels: np.ndarray, bands: np.ndarray) -> tuple:
    """The last two tell the compiler a size, by their lengths."""
    grid = details.input_shape
    fields = as_lines(channels, len(grid)), as_lines(bands, len(grid))
    return bank_of(details), *fields, cell_lines(grid), (0,) * channels.shape[1], (0,) * len(bands)


@kernel
def _weigh(
    n_images: int,
    values: np.ndarray,
    is_image: bool,
    margins: Margins,
    bank: Bank,
    channels: np.ndarray,
    bands: np.ndarray,
    cells: np.ndarray,
    group: tuple,
    row: tuple,
) -> np.ndarray:
    result = empty_planes(n_images, margins)
    group, row = spaced(group, len(row) * NARROW), spaced(row, NARROW)
    by_channel, by_band = empty_blocks(*channels.shape[1:]), empty_blocks(*bands.shape[1:])
    u = blocks.empty_block(2 * n_images, len(row))
    patches = blocks.empty_block(2 * n_images, len(margins.taps[0]))
    n_given, width = 0 if is_image else values.shape[1], len(by_band) * NARROW
    given = zeros(n_given * 4 * width).reshape(n_given, 2, 2, width)
    for line in range(len(cells)):
        if line == 0 or cells[line] != cells[line - 1]:
            to_blocks(by_channel, channels[cells[line]])
            to_blocks(by_band, bands[cells[line]])
        for k in range(n_given):
            split_line(given[k], values[line, k])
        for block in range(len(by_band)):
            at = margins.starts[line] + block * NARROW
            if is_image:
                blocks.analyse(u, values, at, margins, bank)
            else:
                blocks.read(u, given, block)
            blocks.scale_lone_pixel(u, margins.pixels, block, 1.0)
            blocks.mix_bands(u, u, by_band, block, row)
            blocks.mix_groups(u, u, by_channel, block, group)
            blocks.synthesise(patches, u, bank, row)
            blocks.add_patches(result, at, margins, patches)
    return result


@kernel
def _moments(
    planes: np.ndarray,
    margins: Margins,
    order: np.ndarray,
    bank: Bank,
    channels: np.ndarray,
    bands: np.ndarray,
    cells: np.ndarray,
    group: tuple,
    row: tuple,
) -> tuple[np.ndarray, np.ndarray]:
    group, row = spaced(group, len(row) * NARROW), spaced(row, NARROW)
    channel_means, band_means = np.empty_like(channels), np.empty_like(bands)
    by_channel, by_band = empty_blocks(*channels.shape[1:]), empty_blocks(*bands.shape[1:])
    channel_sums, band_sums = empty_blocks(*channels.shape[1:]), empty_blocks(*bands.shape[1:])
    n_channels, n_bands, size = channels.shape[1] // len(group), len(row), len(group)
    u, mixed = blocks.empty_block(n_channels, n_bands), blocks.empty_block(n_channels, n_bands)
    end = 0
    for cell in range(len(bands)):
        to_blocks(by_channel, channels[cell])
        to_blocks(by_band, bands[cell])
        begin = end
        while end < len(cells) and cells[order[end]] == cell:
            end += 1
        for block in range(len(by_band)):
            for k in range(begin, end):
                for image in range(0, 2 * planes.shape[1], n_channels):
                    at = margins.starts[order[k]] + image * 2 * margins.width + block * NARROW
                    blocks.analyse(u, planes, at, margins, bank)
                    blocks.scale_lone_pixel(u, margins.pixels, block, math.sqrt(2))
                    blocks.mix_bands(mixed, u, by_band, block, row)
                    for first in range(0, n_channels, size):
                        start = (block * n_channels + first) * size * NARROW
                        blocks.add_products(channel_sums, start, u, mixed, first, group, row)
                    blocks.mix_groups(mixed, u, by_channel, block, group)
                    for first in range(0, n_channels, size):
                        start = block * n_bands**2 * NARROW
                        blocks.add_products(band_sums, start, u, mixed, first, row, group)
        _take_means(channel_means[cell], channel_sums, size, 2 * (end - begin))
        _take_means(band_means[cell], band_sums, n_bands, 2 * (end - begin))
    return channel_means, band_means


@part
def _take_means(out: np.ndarray, sums: np.ndarray, size: int, count: int) -> None:
    """Turn blocks of lower triangles into a line of symmetric matrices, and clear them."""
    for first in range(0, len(sums) * len(out), size * size):
        for i in range(size):
            for j in range(i):
                lower = column(sums, (first + i * size + j) * NARROW, (0,))
                put(sums, (first + j * size + i) * NARROW, (0,), lower)
    from_blocks(out, sums)
    for row in range(len(out)):
        for cell in range(out.shape[1]):
            out[row, cell] *= np.float32(1 / count)
    sums[:] = 0
