"""Complex images, rearranged so that each lane of a vector lies in a cell of its own.

The even and the odd pixels of each real channel become separate rows. A vector of either then
matches a vector of a coarse field as it is stored. Rows are worked on in blocks of NARROW cells.
Margins continue the image periodically as far as a stencil reaches, so that each tap lies at the
same offset from every pixel of one parity.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mrisbl.linalg.cpu.lanes import NARROW, column, dot, put, spaced
from mrisbl.linalg.cpu.lines import add, copy, kernel, part, scratch, zeros
from mrisbl.linalg.stencil import Stencil


def as_pairs(images: np.ndarray, ndim: int) -> np.ndarray:
    """(*batch, *grid) complex images as (image, line, real and imaginary parts in turn)."""
    shape = (-1, math.prod(images.shape[-ndim:-1]), images.shape[-1])
    return np.ascontiguousarray(images).reshape(shape).view(np.float32)


@lru_cache(maxsize=16)
def cell_lines(grid: tuple[int, ...]) -> np.ndarray:
    """For each line of a grid, the line of the coarse grid that it lies in."""
    coarse = [(n + 1) // 2 for n in grid[:-1]]
    cells = np.arange(math.prod(coarse)).reshape(coarse)
    return np.ravel(cells[np.ix_(*(np.arange(n) // 2 for n in grid[:-1]))])


@part
def split_line(rows: np.ndarray, pairs: np.ndarray) -> None:
    """Into (part, parity, cell), the parts being real and imaginary."""
    for cell in range(len(pairs) // 4):
        rows[0, 0, cell], rows[1, 0, cell] = pairs[4 * cell], pairs[4 * cell + 1]
        rows[0, 1, cell], rows[1, 1, cell] = pairs[4 * cell + 2], pairs[4 * cell + 3]
    if len(pairs) % 4:
        rows[0, 0, len(pairs) // 4], rows[1, 0, len(pairs) // 4] = pairs[-2], pairs[-1]


@part
def join_line(pairs: np.ndarray, rows: np.ndarray) -> None:
    for cell in range(len(pairs) // 4):
        pairs[4 * cell], pairs[4 * cell + 1] = rows[0, 0, cell], rows[1, 0, cell]
        pairs[4 * cell + 2], pairs[4 * cell + 3] = rows[0, 1, cell], rows[1, 1, cell]
    if len(pairs) % 4:
        pairs[-2], pairs[-1] = rows[0, 0, len(pairs) // 4], rows[1, 0, len(pairs) // 4]


@scratch
def empty_blocks(rows: int, cells: int) -> np.ndarray:
    """(block, row, lane)."""
    count = (cells + NARROW - 1) // NARROW
    return zeros(count * rows * NARROW).reshape(count, rows, NARROW)


@part
def to_blocks(blocks: np.ndarray, line: np.ndarray) -> None:
    """From one line of a coarse field, (row, cell)."""
    rows, cells = line.shape
    whole = cells // NARROW
    for row in range(rows):
        for block in range(whole):
            values = column(line, row * cells + block * NARROW, (0,))
            put(blocks, (block * rows + row) * NARROW, (0,), values)
        for cell in range(whole * NARROW, cells):
            blocks[whole, row, cell % NARROW] = line[row, cell]


@part
def from_blocks(line: np.ndarray, blocks: np.ndarray) -> None:
    rows, cells = line.shape
    whole = cells // NARROW
    for row in range(rows):
        for block in range(whole):
            values = column(blocks, (block * rows + row) * NARROW, (0,))
            put(line, row * cells + block * NARROW, (0,), values)
        for cell in range(whole * NARROW, cells):
            line[row, cell] = blocks[whole, row, cell % NARROW]


@part
def multiply(
    out: np.ndarray,
    rows: np.ndarray,
    at: int,
    places: tuple,
    gap: int,
    matrix: np.ndarray,
    start: int,
) -> None:
    """A matrix times the even pixels' column and, `gap` further on, the odd pixels'."""
    even, odd = column(rows, at, places), column(rows, at + gap, places)
    step = places[1] - places[0]
    for i in range(len(places)):
        row = column(matrix, start + i * len(places) * NARROW, spaced(places, NARROW))
        put(out, at + i * step, (0, gap), (dot(row, even), dot(row, odd)))


class Margins(NamedTuple):
    """Of an array (line, image, part, parity, cell)."""

    lines: np.ndarray  # the image's line that each of its lines repeats
    pixels: int  # in a line of the image
    first: int  # the pixel that a row begins with
    length: int  # pixels in a row
    width: int  # cells in a row
    starts: np.ndarray  # for each line of the image, the place of its first tap
    taps: tuple[tuple[int, ...], tuple[int, ...]]  # further offsets, for even and for odd pixels


@lru_cache(maxsize=16)
def margins_of(stencil: Stencil, n_images: int) -> Margins:
    *rows, n = grid = stencil.input_shape
    half = np.array(grid) // 2
    offsets = (stencil.offsets + half) % grid - half
    low, reach = offsets.min(0), np.ptp(offsets, axis=0)
    repeated = [
        (np.arange(m + r) + start) % m for m, r, start in zip(grid, reach, low, strict=True)
    ]
    lines = np.arange(math.prod(rows)).reshape(rows)[np.ix_(*repeated[:-1])]
    width = (math.ceil(n / 2 / NARROW) + math.ceil((reach[-1] + 1) / 2 / NARROW)) * NARROW
    places = np.arange(lines.size).reshape(lines.shape) * (n_images * 4 * width)
    across, along = places[*(offsets - low)[:, :-1].T], offsets[:, -1] - low[-1]
    even, odd = (tuple((across + x % 2 * width + x // 2).tolist()) for x in (along, along + 1))
    starts = places[*map(slice, rows)].ravel()
    return Margins(
        lines.ravel(), n, int(repeated[-1][0]), len(repeated[-1]), width, starts, (even, odd)
    )


@scratch
def empty_planes(n_images: int, margins: Margins) -> np.ndarray:
    shape = (len(margins.lines), n_images, 2, 2, margins.width)
    return zeros(len(margins.lines) * n_images * 4 * margins.width).reshape(shape)


@kernel
def extend(pairs: np.ndarray, margins: Margins) -> np.ndarray:
    planes, row = empty_planes(len(pairs), margins), zeros(2 * margins.length)
    n, first = pairs.shape[2], 2 * margins.first
    for line in range(len(planes)):
        for image in range(len(pairs)):
            source = pairs[image, margins.lines[line]]
            copy(row, source[first:])
            for at in range(n - first, len(row), n):
                copy(row[at:], source)
            split_line(planes[line, image], row)
    return planes


@kernel
def fold(planes: np.ndarray, margins: Margins) -> np.ndarray:
    """The adjoint of `extend`."""
    pairs = np.zeros((planes.shape[1], len(margins.starts), 2 * margins.pixels), np.float32)
    row, n, first = zeros(2 * margins.length), 2 * margins.pixels, 2 * margins.first
    for line in range(len(planes)):
        for image in range(len(pairs)):
            target = pairs[image, margins.lines[line]]
            join_line(row, planes[line, image])
            add(target[first:], row)
            for at in range(n - first, len(row), n):
                add(target, row[at:])
    return pairs
