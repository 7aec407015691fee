"""The array API, so that one copy of each algorithm serves any device."""

from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # NumPy's, or that of any other library that follows the array API


def namespace(array: Array) -> ModuleType:
    return array.__array_namespace__()


def spatial_axes(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))


def squared_magnitude(array: Array) -> Array:
    xp = namespace(array)
    if xp.isdtype(array.dtype, "complex floating"):
        return xp.real(array) ** 2 + xp.imag(array) ** 2
    return array * array


def central(shape: tuple[int, ...], size: tuple[int, ...]) -> tuple[Any, ...]:
    """Index of the block of `size` in the last axes that keeps the centre at `n // 2`."""
    starts = [n // 2 - m // 2 for n, m in zip(shape[-len(size) :], size, strict=True)]
    return (..., *(slice(start, start + m) for start, m in zip(starts, size, strict=True)))


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...], like: Array) -> Array:
    """Noise of the type of `like` in which every real component has unit variance."""
    xp = namespace(like)
    real_type = np.float32 if xp.finfo(like.dtype).bits == 32 else np.float64
    if xp.isdtype(like.dtype, "real floating"):
        return xp.asarray(rng.standard_normal(shape, real_type))
    parts = rng.standard_normal((*shape, 2), real_type)
    return xp.asarray(parts.view(np.result_type(real_type, np.complex64))[..., 0])
