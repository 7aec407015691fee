"""The sum over coil images, without a temporary."""

import numpy as np

from mrisbl.linalg.cpu.lines import kernel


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
