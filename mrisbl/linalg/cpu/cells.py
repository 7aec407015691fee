"""Lines of complex images, rearranged so that each lane of a vector lies in a cell of its own.

The even and the odd pixels of each real channel become separate rows. A vector of either then
matches a vector of a coarse field as it is stored. Rows are worked on in blocks of NARROW cells.
"""

import math
from functools import lru_cache

import numpy as np

from mrisbl.linalg.cpu.lanes import NARROW, column, dot, put, spaced
from mrisbl.linalg.cpu.lines import kernel, part, zeros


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


@kernel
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
