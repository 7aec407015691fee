"""Kernels for periodic filters."""

import numpy as np

from mrisbl.linalg.cpu.lanes import LANES, load, splat, store
from mrisbl.linalg.cpu.lines import (
    apply_taps,
    as_lines,
    copy,
    copy_rows,
    from_lines,
    gather,
    kernel,
    neighbours,
    padded,
    scatter,
    single,
)


def analyse(x: np.ndarray, offsets: np.ndarray, taps: np.ndarray) -> np.ndarray:
    ndim = offsets.shape[1]
    bands = _analyse(as_lines(x, ndim), *neighbours(x, offsets), single(taps))
    return from_lines(bands, (*x.shape[:-ndim], len(taps)), x.shape[-ndim:], x.dtype)


@kernel
def _analyse(
    image: np.ndarray, sources: np.ndarray, shifts: np.ndarray, taps: np.ndarray
) -> np.ndarray:
    n_lines, n_values, n = image.shape
    result = np.empty((n_lines, n_values * len(taps), n), np.float32)
    patches, bands = padded(n_values * len(shifts), n), padded(n_values * len(taps), n)
    for line in range(n_lines):
        gather(patches, image, sources[line], shifts)
        for x in range(0, n, LANES):
            apply_taps(bands, x, taps, patches, x)
        copy_rows(result[line], bands)
    return result


def synthesise(y: np.ndarray, offsets: np.ndarray, taps: np.ndarray) -> np.ndarray:
    ndim = offsets.shape[1]
    x = _synthesise(as_lines(y, ndim), *neighbours(y, offsets), single(taps.T))
    return from_lines(x, y.shape[: -ndim - 1], y.shape[-ndim:], y.dtype)


@kernel
def _synthesise(
    y: np.ndarray, sources: np.ndarray, shifts: np.ndarray, transposed_taps: np.ndarray
) -> np.ndarray:
    n_lines, n_rows, n = y.shape
    n_values = n_rows // transposed_taps.shape[1]
    image = np.zeros((n_lines, n_values, n), np.float32)
    patches, bands = padded(n_values * len(shifts), n), padded(n_rows, n)
    for line in range(n_lines):
        copy_rows(bands, y[line])
        for x in range(0, n, LANES):
            apply_taps(patches, x, transposed_taps, bands, x)
        scatter(patches, image, sources[line], shifts)
    return image


def smooth(x: np.ndarray, offsets: np.ndarray, taps: np.ndarray, ndim: int) -> np.ndarray:
    lines = as_lines(x, ndim)
    shape = lines.shape
    for axis, step in enumerate(np.eye(ndim, dtype=int)):
        sources, shifts = neighbours(x, np.outer(offsets, step))
        if axis < ndim - 1:
            lines = _smooth_across(lines.reshape(shape[0], -1), sources, single(taps))
        else:
            lines = _smooth_along(lines.reshape(-1, shape[2]), shifts, single(taps))
    return from_lines(lines, x.shape[:-ndim], x.shape[-ndim:], x.dtype)


@kernel
def _smooth_across(lines: np.ndarray, sources: np.ndarray, taps: np.ndarray) -> np.ndarray:
    result = np.empty(lines.shape, np.float32)
    n = lines.shape[1]
    whole = n // LANES * LANES
    for line in range(len(lines)):
        for x in range(0, whole, LANES):
            total = splat(0)
            for j in range(len(taps)):
                total += splat(taps[j]) * load(lines, (sources[line, j], x))
            store(result, (line, x), total)
        for x in range(whole, n):
            rest = np.float32(0)
            for j in range(len(taps)):
                rest += taps[j] * lines[sources[line, j], x]
            result[line, x] = rest
    return result


@kernel
def _smooth_along(lines: np.ndarray, shifts: np.ndarray, taps: np.ndarray) -> np.ndarray:
    result = np.empty(lines.shape, np.float32)
    n = lines.shape[1]
    twice, smoothed = padded(1, 2 * n + LANES), padded(1, n)
    for line in range(len(lines)):
        copy(twice[0], lines[line])
        copy(twice[0, n:], lines[line])
        for x in range(0, n, LANES):
            total = splat(0)
            for j in range(len(taps)):
                total += splat(taps[j]) * load(twice, (0, x + shifts[j]))
            store(smoothed, (0, x), total)
        copy(result[line], smoothed[0])
    return result
