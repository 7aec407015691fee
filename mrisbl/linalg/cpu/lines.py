"""What the kernels share: they work on one line of pixels at a time, in float32.

A line holds all of its values together, (line, value, pixel), so that it stays in cache.
Results keep that order in memory, behind a view with the usual axes.
"""

import math

import numba
import numpy as np

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def as_lines(array: np.ndarray, ndim: int) -> np.ndarray:
    """(*values, *grid) as (line, value, pixel). Complex pixels become pairs of floats."""
    first, last = array.ndim - ndim, array.ndim - 1
    moved = np.ascontiguousarray(array.transpose(*range(first, last), *range(first), last))
    lines = moved.reshape(math.prod(array.shape[first:last]), -1, array.shape[last])
    return lines.view(np.float32)


def from_lines(
    lines: np.ndarray, values: tuple[int, ...], grid: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    moved = lines.view(dtype).reshape(*grid[:-1], *values, grid[-1])
    first, last = len(grid) - 1, moved.ndim - 1
    return moved.transpose(*range(first, last), *range(first), last)


@kernel
def dot_lines(
    out: np.ndarray, a: np.ndarray, i: int, di: int, b: np.ndarray, j: int, dj: int, count: int
) -> None:
    """out = Σ_k a[i + k·di] · b[j + k·dj] over `count` terms, several in each pass."""
    n, odd = len(out), count % 4
    if odd == 0:
        out[:] = 0
    elif odd == 1:
        for x in range(n):
            out[x] = a[i, x] * b[j, x]
    elif odd == 2:
        for x in range(n):
            out[x] = a[i, x] * b[j, x] + a[i + di, x] * b[j + dj, x]
    else:
        for x in range(n):
            two = a[i, x] * b[j, x] + a[i + di, x] * b[j + dj, x]
            out[x] = two + a[i + 2 * di, x] * b[j + 2 * dj, x]
    for k in range(odd, count, 4):
        p, q = i + k * di, j + k * dj
        for x in range(n):
            two = a[p, x] * b[q, x] + a[p + di, x] * b[q + dj, x]
            out[x] += (
                two + a[p + 2 * di, x] * b[q + 2 * dj, x] + a[p + 3 * di, x] * b[q + 3 * dj, x]
            )
