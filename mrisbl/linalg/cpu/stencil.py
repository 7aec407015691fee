"""Kernels for periodic filters."""

from functools import lru_cache

import numpy as np

from mrisbl.linalg.cpu.lines import as_lines, dot_lines, from_lines, kernel


def analyse(x: np.ndarray, offsets: np.ndarray, taps: np.ndarray) -> np.ndarray:
    ndim = offsets.shape[1]
    batch, grid = x.shape[:-ndim], x.shape[-ndim:]
    bands = _analyse(as_lines(x, ndim), *_neighbours(x, offsets), _single(taps))
    return from_lines(bands, (*batch, len(taps)), grid, x.dtype)


def synthesise(y: np.ndarray, offsets: np.ndarray, taps: np.ndarray) -> np.ndarray:
    ndim = offsets.shape[1]
    x = _synthesise(as_lines(y, ndim), *_neighbours(y, offsets), _single(taps.T))
    return from_lines(x, y.shape[: -ndim - 1], y.shape[-ndim:], y.dtype)


def weighted_normal(
    x: np.ndarray,
    offsets: np.ndarray,
    taps: np.ndarray,
    among_bands: np.ndarray,
    among_channels: np.ndarray,
) -> np.ndarray:
    lines = [as_lines(array, x.ndim - 1) for array in (x, among_bands, among_channels)]
    result = _weighted_normal(*lines, *_neighbours(x, offsets), _single(taps), _single(taps.T))
    return from_lines(result, x.shape[:1], x.shape[1:], x.dtype)


def smooth(x: np.ndarray, offsets: np.ndarray, taps: np.ndarray, ndim: int) -> np.ndarray:
    lines = as_lines(x, ndim)
    for axis, step in enumerate(np.eye(ndim, dtype=int)):
        sources, shifts = _neighbours(x, np.outer(offsets, step))
        if axis < ndim - 1:
            lines = _smooth_across(lines.reshape(len(lines), -1), sources, _single(taps))
        else:
            width = x.shape[-1] * x.itemsize // 4
            lines = _smooth_along(lines.reshape(-1, width), shifts, _single(taps))
    return from_lines(lines, x.shape[:-ndim], x.shape[-ndim:], x.dtype)


def _single(taps: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(taps, np.float32)


def _neighbours(x: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which line each tap reads, (line, tap), and how many floats along it."""
    grid = x.shape[-offsets.shape[1] :]
    sources = _source_lines(grid[:-1], tuple(map(tuple, offsets[:, :-1].tolist())))
    return sources, offsets[:, -1] % grid[-1] * (x.itemsize // 4)


@lru_cache(maxsize=64)
def _source_lines(shape: tuple[int, ...], offsets: tuple[tuple[int, ...], ...]) -> np.ndarray:
    index = np.arange(np.prod(shape, dtype=int)).reshape(1, *shape)
    axes = tuple(range(index.ndim))
    return np.stack([np.roll(index, [0, *(-n for n in o)], axes).ravel() for o in offsets], axis=1)


@kernel
def _copy(out: np.ndarray, source: np.ndarray) -> None:
    for x in range(len(source)):
        out[x] = source[x]


@kernel
def _add(out: np.ndarray, source: np.ndarray) -> None:
    for x in range(len(source)):
        out[x] += source[x]


@kernel
def _gather(
    patch: np.ndarray, image: np.ndarray, value: int, sources: np.ndarray, shifts: np.ndarray
) -> None:
    for tap in range(len(shifts)):
        line, shift = image[sources[tap], value], shifts[tap]
        _copy(patch[tap], line[shift:])
        _copy(patch[tap, len(line) - shift :], line[:shift])


@kernel
def _scatter(
    patch: np.ndarray, image: np.ndarray, value: int, sources: np.ndarray, shifts: np.ndarray
) -> None:
    for tap in range(len(shifts)):
        line, shift = image[sources[tap], value], shifts[tap]
        _add(line[shift:], patch[tap, : len(line) - shift])
        _add(line, patch[tap, len(line) - shift :])


@kernel
def _analyse(
    image: np.ndarray, sources: np.ndarray, shifts: np.ndarray, taps: np.ndarray
) -> np.ndarray:
    n_lines, n_values, n = image.shape
    bands = np.empty((n_lines, n_values, len(taps), n), np.float32)
    patch = np.empty((len(shifts), n), np.float32)
    for line in range(n_lines):
        for value in range(n_values):
            _gather(patch, image, value, sources[line], shifts)
            np.dot(taps, patch, bands[line, value])
    return bands


@kernel
def _synthesise(
    bands: np.ndarray, sources: np.ndarray, shifts: np.ndarray, transposed_taps: np.ndarray
) -> np.ndarray:
    n_bands, n = transposed_taps.shape[1], bands.shape[2]
    image = np.zeros((len(bands), bands.shape[1] // n_bands, n), np.float32)
    patch = np.empty((len(shifts), n), np.float32)
    for line in range(len(bands)):
        for value in range(image.shape[1]):
            np.dot(transposed_taps, bands[line, value * n_bands : (value + 1) * n_bands], patch)
            _scatter(patch, image, value, sources[line], shifts)
    return image


@kernel
def _weighted_normal(
    image: np.ndarray,
    among_bands: np.ndarray,
    among_channels: np.ndarray,
    sources: np.ndarray,
    shifts: np.ndarray,
    taps: np.ndarray,
    transposed_taps: np.ndarray,
) -> np.ndarray:
    n_lines, n_channels, n = image.shape
    n_bands = len(taps)
    result = np.zeros(image.shape, np.float32)
    patch = np.empty((len(shifts), n), np.float32)
    bands = np.empty((n_bands, n), np.float32)
    mixed = np.empty((n_channels * n_bands, n), np.float32)
    for line in range(n_lines):
        by_band, by_channel = among_bands[line], among_channels[line]
        for c in range(n_channels):
            _gather(patch, image, c, sources[line], shifts)
            np.dot(taps, patch, bands)
            for b in range(n_bands):
                dot_lines(mixed[c * n_bands + b], by_band, b * n_bands, 1, bands, 0, 1, n_bands)
        for c in range(n_channels):
            for b in range(n_bands):
                dot_lines(bands[b], by_channel, c * n_channels, 1, mixed, b, n_bands, n_channels)
            np.dot(transposed_taps, bands, patch)
            _scatter(patch, result, c, sources[line], shifts)
    return result


@kernel
def _weighted_sum(out: np.ndarray, flat: np.ndarray, starts: np.ndarray, taps: np.ndarray) -> None:
    """out = Σ_j taps[j] · flat[starts[j]:], several terms in each pass."""
    odd = len(taps) % 3
    out[:] = 0
    for j in range(odd):
        a, u = flat[starts[j] :], taps[j]
        for x in range(len(out)):
            out[x] += u * a[x]
    for j in range(odd, len(taps), 3):
        a, b, c = flat[starts[j] :], flat[starts[j + 1] :], flat[starts[j + 2] :]
        u, v, w = taps[j], taps[j + 1], taps[j + 2]
        for x in range(len(out)):
            out[x] += u * a[x] + v * b[x] + w * c[x]


@kernel
def _smooth_across(lines: np.ndarray, sources: np.ndarray, taps: np.ndarray) -> np.ndarray:
    result = np.empty(lines.shape, np.float32)
    starts = np.empty(len(taps), np.int64)
    for line in range(len(lines)):
        for j in range(len(taps)):
            starts[j] = sources[line, j] * lines.shape[1]
        _weighted_sum(result[line], lines.ravel(), starts, taps)
    return result


@kernel
def _smooth_along(lines: np.ndarray, shifts: np.ndarray, taps: np.ndarray) -> np.ndarray:
    result = np.empty(lines.shape, np.float32)
    twice = np.empty(2 * lines.shape[1], np.float32)
    for line in range(len(lines)):
        _copy(twice, lines[line])
        _copy(twice[lines.shape[1] :], lines[line])
        _weighted_sum(result[line], twice, shifts, taps)
    return result
