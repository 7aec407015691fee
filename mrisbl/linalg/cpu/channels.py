"""Mixing the channels of complex images, a line at a time."""

import numpy as np

from mrisbl.linalg.cpu.cells import (
    as_pairs,
    cell_lines,
    empty_blocks,
    join_line,
    multiply,
    split_line,
    to_blocks,
)
from mrisbl.linalg.cpu.lanes import NARROW
from mrisbl.linalg.cpu.lines import as_lines, kernel, zeros


def mix_channels(images: np.ndarray, field: np.ndarray) -> np.ndarray:
    grid = images.shape[1:]
    width = -(-field.shape[-1] // NARROW) * NARROW
    group = tuple(range(0, field.shape[1] * 2 * width, 2 * width))
    arrays = as_pairs(images, len(grid)), as_lines(field, len(grid)), cell_lines(grid)
    result = np.empty(images.shape, np.complex64)
    _mix_channels(as_pairs(result, len(grid)), *arrays, width, group)
    return result


@kernel
def _mix_channels(
    result: np.ndarray,
    pairs: np.ndarray,
    field: np.ndarray,
    cells: np.ndarray,
    width: int,
    group: tuple,
) -> None:
    size = len(group)
    rows = zeros(len(pairs) * 4 * width).reshape(len(pairs), 2, 2, width)
    matrices = empty_blocks(*field.shape[1:])
    for line in range(len(cells)):
        if line == 0 or cells[line] != cells[line - 1]:
            to_blocks(matrices, field[cells[line]])
        for image in range(len(pairs)):
            split_line(rows[image], pairs[image, line])
        for block in range(len(matrices)):
            for first in range(0, 2 * len(pairs), size):
                start = (block * field.shape[1] + first * size) * NARROW
                multiply(
                    rows, rows, 2 * first * width + block * NARROW, group, width, matrices, start
                )
        for image in range(len(pairs)):
            join_line(result[image, line], rows[image])
