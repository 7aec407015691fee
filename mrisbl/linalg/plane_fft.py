"""FFTs of whole planes by Intel's IPP, which OpenCV brings on x86. They take half SciPy's time."""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from mrisbl.linalg.arrays import Array

FEWEST_PIXELS = 64 * 64  # a call for each smaller plane would cost more than it saves
CACHE_LINE = 64  # bytes
SMOOTH = (2 * 3 * 5 * 7 * 11 * 13) ** 16  # a multiple of every length with small factors alone


@cache
def library() -> Any:
    """None where it is missing or lacks IPP: OpenCV's own FFT is slower than SciPy's."""
    cv2 = import_module("cv2") if find_spec("cv2") else None
    return cv2 if cv2 and cv2.ipp.useIPP() else None


def suits(array: Array, axes: Sequence[int]) -> bool:
    if not isinstance(array, np.ndarray) or array.dtype.char not in "fF":
        return False
    is_plane = sorted(axis % array.ndim - array.ndim for axis in axes) == [-2, -1]
    return is_plane and math.prod(array.shape[-2:]) >= FEWEST_PIXELS and bool(library())


def suits_filter(array: Array, axes: Sequence[int]) -> bool:
    """A filter along one axis too: the other's transforms cancel, and IPP is still quicker,
    unless their length has a large prime factor."""
    spare = {-2, -1} - set(axes)
    is_cheap = all(math.gcd(array.shape[axis], SMOOTH) == array.shape[axis] for axis in spare)
    return is_cheap and suits(array, [*axes, *spare])


def transform(array: np.ndarray, overwrite: bool, inverse: bool) -> np.ndarray:
    cv2, result = library(), _writable(array, overwrite)
    scale = np.float32(math.prod(array.shape[-2:]) ** -0.5)
    for index in np.ndindex(result.shape[:-2]):
        pairs = _pairs(result[index])
        cv2.dft(pairs, pairs, cv2.DFT_INVERSE * inverse)
        pairs *= scale
    return result


def filtered(array: np.ndarray, gains: np.ndarray, overwrite: bool) -> np.ndarray:
    """Plane by plane, so that each stays in cache."""
    cv2, result = library(), _writable(array, overwrite)
    gains = np.broadcast_to(gains, result.shape)
    for index in np.ndindex(result.shape[:-2]):
        plane = result[index]
        pairs = _pairs(plane)
        cv2.dft(pairs, pairs)
        plane *= gains[index]
        cv2.dft(pairs, pairs, cv2.DFT_INVERSE | cv2.DFT_SCALE)
    return result


def aligned_empty(shape: tuple[int, ...]) -> np.ndarray:
    """Complex, and starting on a cache line, which makes IPP up to a quarter quicker."""
    size = 8 * math.prod(shape)
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(np.complex64).reshape(shape)


def _writable(array: np.ndarray, overwrite: bool) -> np.ndarray:
    if overwrite and array.dtype == np.complex64 and array.flags.c_contiguous:
        return array
    result = aligned_empty(array.shape)
    result[...] = array
    return result


def _pairs(plane: np.ndarray) -> np.ndarray:
    return plane.view(np.float32).reshape(*plane.shape, 2)
