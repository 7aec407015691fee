"""Images in the layout of `cells`, continued periodically as far as a stencil reaches.

Each tap then lies at the same offset from every pixel of one parity.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mrisbl.linalg.cpu.cells import join_line, split_line
from mrisbl.linalg.cpu.lanes import NARROW
from mrisbl.linalg.cpu.lines import add, copy, kernel, zeros
from mrisbl.linalg.stencil import Stencil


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


@kernel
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
