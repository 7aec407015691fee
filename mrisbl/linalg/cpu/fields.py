"""Kernels for fields of small matrices."""

import numpy as np

from mrisbl.linalg.cpu.lines import as_lines, dot_lines, from_lines, kernel

# A pivot that rounding has pushed below this share of its diagonal entry is held there.
SMALLEST_PIVOT = np.float32(1e-6)


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shape = (a.shape[0], b.shape[1])
    product = _multiply(*_with_strides(a), *_with_strides(b), *shape, a.shape[1])
    return from_lines(product, shape, a.shape[2:], a.dtype)


def _with_strides(a: np.ndarray) -> tuple[np.ndarray, int, int]:
    """The lines, and the steps between rows and between columns: a transpose is not copied."""
    if a.strides[0] < a.strides[1]:
        return as_lines(a.swapaxes(0, 1), a.ndim - 2), 1, a.shape[0]
    return as_lines(a, a.ndim - 2), a.shape[1], 1


@kernel
def _multiply(
    a: np.ndarray,
    a_row: int,
    a_column: int,
    b: np.ndarray,
    b_row: int,
    b_column: int,
    rows: int,
    columns: int,
    terms: int,
) -> np.ndarray:
    product = np.empty((len(a), rows * columns, a.shape[2]), np.float32)
    for line in range(len(a)):
        left, right = a[line], b[line]
        for i in range(rows):
            for j in range(columns):
                out = product[line, i * columns + j]
                dot_lines(out, left, i * a_row, a_column, right, j * b_column, b_row, terms)
    return product


def inverse_cholesky(a: np.ndarray) -> np.ndarray:
    inverse = _inverse_cholesky(as_lines(a, a.ndim - 2), len(a))
    return from_lines(inverse, a.shape[:2], a.shape[2:], a.dtype)


@kernel
def _inverse_cholesky(matrices: np.ndarray, size: int) -> np.ndarray:
    n = matrices.shape[2]
    inverses = np.zeros(matrices.shape, np.float32)
    factor = np.empty(matrices.shape[1:], np.float32)
    known = np.empty(n, np.float32)
    for line in range(len(matrices)):
        a, inverse = matrices[line], inverses[line]
        for i in range(size):
            row = i * size
            for j in range(i):
                dot_lines(known, factor, row, 1, factor, j * size, 1, j)
                for x in range(n):
                    factor[row + j, x] = (a[row + j, x] - known[x]) * inverse[j * size + j, x]
            dot_lines(known, factor, row, 1, factor, row, 1, i)
            for x in range(n):
                pivot = max(a[row + i, x] - known[x], SMALLEST_PIVOT * a[row + i, x])
                inverse[row + i, x] = np.float32(1) / np.sqrt(pivot)
            for j in range(i):
                dot_lines(known, factor, row + j, 1, inverse, j * size + j, size, i - j)
                for x in range(n):
                    inverse[row + j, x] = -known[x] * inverse[row + i, x]
    return inverses
