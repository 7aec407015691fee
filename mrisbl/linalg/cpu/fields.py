"""Kernels for fields of small matrices."""

import math
from functools import lru_cache

import numpy as np

from mrisbl.linalg.cpu.lanes import LANES, load, load_doubled, splat, store
from mrisbl.linalg.cpu.lines import as_lines, copy_rows, from_lines, kernel, padded
from mrisbl.linalg.fields import SMALLEST_PIVOT


def invert(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = a.shape[1]
    matrices = as_lines(a, a.ndim - 2).reshape(-1, size**2, a.shape[-1])
    inverse, root = _invert(matrices, size, np.float32(SMALLEST_PIVOT))
    layout = a.shape[:2], a.shape[2:], a.dtype
    return from_lines(inverse, *layout), from_lines(root, *layout)


@kernel
def _dot_rows(
    out: np.ndarray, row: int, a: np.ndarray, i: int, b: np.ndarray, j: int, count: int
) -> None:
    for x in range(0, out.shape[1], LANES):
        total = splat(0)
        for k in range(count):
            total += load(a, (i + k, x)) * load(b, (j + k, x))
        store(out, (row, x), total)


@kernel
def _invert(
    matrices: np.ndarray, size: int, smallest_pivot: float
) -> tuple[np.ndarray, np.ndarray]:
    n = matrices.shape[2]
    inverses, roots = np.empty(matrices.shape, np.float32), np.empty(matrices.shape, np.float32)
    factor, root, inverse = padded(size**2, n), padded(size**2, n), padded(size**2, n)
    known = padded(1, n)
    for line in range(len(matrices)):
        a = matrices[line]
        for i in range(size):
            row, corner = i * size, i * size + i
            for j in range(i):
                _dot_rows(known, 0, factor, row, factor, j * size, j)
                for x in range(n):
                    factor[row + j, x] = (a[row + j, x] - known[0, x]) * root[j * size + j, x]
            _dot_rows(known, 0, factor, row, factor, row, i)
            for x in range(n):
                pivot = max(a[corner, x] - known[0, x], smallest_pivot * a[corner, x])
                root[corner, x] = np.float32(1) / np.sqrt(pivot)
            for j in range(i):
                _dot_rows(known, 0, factor, row + j, root, j * size + j, i - j)
                for x in range(n):
                    root[j * size + i, x] = -known[0, x] * root[corner, x]
        for i in range(size):
            for j in range(size):
                k = max(i, j)
                _dot_rows(inverse, i * size + j, root, i * size + k, root, j * size + k, size - k)
        copy_rows(inverses[line], inverse)
        copy_rows(roots[line], root)
    return inverses, roots


@lru_cache(maxsize=16)
def cell_lines(grid: tuple[int, ...]) -> np.ndarray:
    """For each line of a grid, the line of the coarse grid that it lies in."""
    coarse = [(n + 1) // 2 for n in grid[:-1]]
    cells = np.arange(math.prod(coarse)).reshape(coarse)
    return np.ravel(cells[np.ix_(*(np.arange(n) // 2 for n in grid[:-1]))])


@kernel
def select_cells(out: np.ndarray, field: np.ndarray, cells: np.ndarray, line: int) -> None:
    """Keep in `out` the padded line of a coarse field that `line` lies in."""
    if line == 0 or cells[line] != cells[line - 1]:
        copy_rows(out, field[cells[line]])


@kernel
def mix(
    out: np.ndarray, field: np.ndarray, size: int, x: int, rows: np.ndarray, at: int, step: int
) -> None:
    """Apply the matrices of the pixels at `x` to the pixels at `at` of `rows`.

    `field` is one padded coarse line with blocks of `size`. A vector's elements lie `step` apart.
    """
    length = len(field) // size
    for group in range(0, len(rows), length * step):
        for block in range(0, length, size):
            start = group + block * step
            for first in range(start, start + step):
                for i in range(size):
                    total = splat(0)
                    for j in range(size):
                        weight = load_doubled(field, ((block + i) * size + j, x // 2))
                        total += weight * load(rows, (first + j * step, at))
                    store(out, (first + i * step, at), total)


def apply_coarse(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    grid = x.shape[1:]
    result = _apply_coarse(as_lines(x, len(grid)), as_lines(a, len(grid)), cell_lines(grid))
    return from_lines(result, x.shape[:1], grid, x.dtype)


@kernel
def _apply_coarse(image: np.ndarray, field: np.ndarray, cells: np.ndarray) -> np.ndarray:
    n_lines, length, n = image.shape
    result = np.empty(image.shape, np.float32)
    matrices = padded(field.shape[1], field.shape[2])
    vectors, products = padded(length, n), padded(length, n)
    for line in range(n_lines):
        select_cells(matrices, field, cells, line)
        copy_rows(vectors, image[line])
        for x in range(0, n, LANES):
            mix(products, matrices, len(matrices) // length, x, vectors, x, 1)
        copy_rows(result[line], products)
    return result
