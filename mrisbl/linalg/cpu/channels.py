"""Conversions that write each value once, in the order that the other kernels read."""

import numpy as np

from mrisbl.linalg.cpu.lines import as_lines, from_lines, kernel


def to_channels(images: np.ndarray) -> np.ndarray:
    pairs = np.ascontiguousarray(images).reshape(len(images), -1, images.shape[-1])
    lines = _to_channels(pairs.view(np.float32))
    return from_lines(lines, (2 * len(images),), images.shape[1:], lines.dtype)


@kernel
def _to_channels(pairs: np.ndarray) -> np.ndarray:
    n_images, n_lines, n = len(pairs), pairs.shape[1], pairs.shape[2] // 2
    channels = np.empty((n_lines, 2 * n_images, n), np.float32)
    for i in range(n_images):
        for line in range(n_lines):
            for x in range(n):
                channels[line, 2 * i, x] = pairs[i, line, 2 * x]
                channels[line, 2 * i + 1, x] = pairs[i, line, 2 * x + 1]
    return channels


def from_channels(channels: np.ndarray) -> np.ndarray:
    pairs = _from_channels(as_lines(channels, channels.ndim - 1))
    return pairs.view(np.complex64).reshape(-1, *channels.shape[1:])


@kernel
def _from_channels(channels: np.ndarray) -> np.ndarray:
    n_lines, n_images, n = len(channels), channels.shape[1] // 2, channels.shape[2]
    pairs = np.empty((n_images, n_lines, 2 * n), np.float32)
    for i in range(n_images):
        for line in range(n_lines):
            for x in range(n):
                pairs[i, line, 2 * x] = channels[line, 2 * i, x]
                pairs[i, line, 2 * x + 1] = channels[line, 2 * i + 1, x]
    return pairs
