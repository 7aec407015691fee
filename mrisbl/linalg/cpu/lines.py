"""What the kernels share: they work on one line of pixels at a time, in float32.

A line holds all of its values together, (line, value, pixel), so that it stays in cache.
Results keep that order in memory, behind a view with the usual axes.
"""

import math
from functools import lru_cache

import numba
import numpy as np

from mrisbl.linalg.cpu.cache import compiled
from mrisbl.linalg.cpu.lanes import LANES, load, splat, store

# What Python calls.
kernel = compiled(nogil=True, fastmath=True, error_model="numpy")
# A step that only kernels call. As a call of its own it would count references, which is slow.
part = numba.njit(fastmath=True, error_model="numpy", forceinline=True)
# Allocates scratch memory, once for each call of a kernel.
scratch = numba.njit(error_model="numpy")

CACHE_LINE = 16  # floats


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


def neighbours(x: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which line each tap reads, (line, tap), and how many floats along it."""
    grid = x.shape[-offsets.shape[1] :]
    sources = _source_lines(grid[:-1], tuple(map(tuple, offsets[:, :-1].tolist())))
    return sources, offsets[:, -1] % grid[-1] * (x.itemsize // 4)


@lru_cache(maxsize=64)
def _source_lines(shape: tuple[int, ...], offsets: tuple[tuple[int, ...], ...]) -> np.ndarray:
    index = np.arange(math.prod(shape)).reshape(1, *shape)
    axes = tuple(range(index.ndim))
    return np.stack([np.roll(index, [0, *(-n for n in o)], axes).ravel() for o in offsets], axis=1)


def single(taps: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(taps, np.float32)


@scratch
def zeros(size: int) -> np.ndarray:
    """They start on a cache line: loads that straddle two would cost double."""
    raw = np.zeros(size + CACHE_LINE, np.float32)
    start = np.int64(raw.ctypes.data) // -4 % CACHE_LINE
    return raw[start : start + size]


@scratch
def padded(rows: int, n: int) -> np.ndarray:
    """Scratch lines of whole vectors."""
    width = (n + LANES - 1) // LANES * LANES
    return zeros(rows * width).reshape(rows, width)


@part
def copy(out: np.ndarray, source: np.ndarray) -> None:
    for x in range(min(len(out), len(source))):
        out[x] = source[x]


@part
def copy_rows(out: np.ndarray, source: np.ndarray) -> None:
    for row in range(len(source)):
        copy(out[row], source[row])


@part
def gather(out: np.ndarray, image: np.ndarray, sources: np.ndarray, shifts: np.ndarray) -> None:
    """Fill `out`, (value · tap, pixel), with what each tap sees from one line."""
    for value in range(image.shape[1]):
        for tap in range(len(shifts)):
            line, shift, row = image[sources[tap], value], shifts[tap], value * len(shifts) + tap
            copy(out[row], line[shift:])
            copy(out[row, len(line) - shift :], line[:shift])


@part
def scatter(rows: np.ndarray, image: np.ndarray, sources: np.ndarray, shifts: np.ndarray) -> None:
    """The adjoint of `gather`, added to `image`."""
    for value in range(image.shape[1]):
        for tap in range(len(shifts)):
            line, shift, row = image[sources[tap], value], shifts[tap], value * len(shifts) + tap
            add(line[shift:], rows[row])
            add(line[:shift], rows[row, len(line) - shift :])


@part
def add(out: np.ndarray, source: np.ndarray) -> None:
    for x in range(min(len(out), len(source))):
        out[x] += source[x]


@part
def apply_taps(out: np.ndarray, at: int, taps: np.ndarray, rows: np.ndarray, x: int) -> None:
    """Multiply each value's rows by `taps`, from the block at `x` into the block at `at`."""
    n_out, n_in = taps.shape
    for value in range(len(rows) // n_in):
        for i in range(n_out):
            total = splat(0)
            for j in range(n_in):
                total += splat(taps[i, j]) * load(rows, (value * n_in + j, x))
            store(out, (value * n_out + i, at), total)
