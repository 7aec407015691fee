"""Coil images, laid out for the FFT, and their sum without a temporary."""

import numpy as np

from mrisbl.linalg.cpu.lines import kernel
from mrisbl.linalg.plane_fft import aligned_empty


def spread(x: np.ndarray, maps: np.ndarray) -> np.ndarray:
    x = np.expand_dims(x, -maps.ndim)
    return np.multiply(x, maps, out=aligned_empty((*x.shape[: -maps.ndim], *maps.shape)))


def combine(images: np.ndarray, maps: np.ndarray) -> np.ndarray:
    flat_maps = np.ascontiguousarray(maps, np.complex64).reshape(len(maps), -1)
    flat = np.ascontiguousarray(images, np.complex64).reshape(-1, *flat_maps.shape)
    return _combine(flat, flat_maps).reshape(*images.shape[: -maps.ndim], *maps.shape[1:])


@kernel
def _combine(images: np.ndarray, maps: np.ndarray) -> np.ndarray:
    result = np.zeros((len(images), maps.shape[1]), np.complex64)
    for i in range(len(images)):
        for coil in range(len(maps)):
            for x in range(maps.shape[1]):
                result[i, x] += images[i, coil, x] * np.conj(maps[coil, x])
    return result
