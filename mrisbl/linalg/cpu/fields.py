"""Kernels for fields of small matrices."""

import numpy as np

from mrisbl.linalg.cpu.lanes import LANES, load, splat, store
from mrisbl.linalg.cpu.lines import as_lines, copy_rows, from_lines, kernel, padded, part
from mrisbl.linalg.fields import SMALLEST_PIVOT


def transpose(a: np.ndarray) -> np.ndarray:
    size, lines = a.shape[1], as_lines(a, a.ndim - 2)
    swapped = lines.reshape(-1, size, size, a.shape[-1]).swapaxes(1, 2)
    return from_lines(np.ascontiguousarray(swapped), a.shape[:2], a.shape[2:], a.dtype)


def invert(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = a.shape[1]
    matrices = as_lines(a, a.ndim - 2).reshape(-1, size**2, a.shape[-1])
    inverse, root = _invert(matrices, size, np.float32(SMALLEST_PIVOT))
    layout = a.shape[:2], a.shape[2:], a.dtype
    return from_lines(inverse, *layout), from_lines(root, *layout)


@part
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
