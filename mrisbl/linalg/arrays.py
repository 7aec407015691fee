"""The array API, so that one copy of each algorithm serves any device."""

import math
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
        array = xp.abs(array)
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


def components(array: Array) -> int:
    """Real numbers in one element."""
    return 2 if namespace(array).isdtype(array.dtype, "complex floating") else 1


def leading(values: Array, like: Array) -> Array:
    """One value for each index of the first axis of `like`, shaped to broadcast against it."""
    return namespace(like).reshape(values, (-1, *(1,) * (like.ndim - 1)))


def inner(a: Array, b: Array) -> Array:
    """Real inner products, one for each index of the first axis."""
    xp = namespace(a)
    rows = (a.shape[0], -1)
    return xp.real(xp.vecdot(xp.reshape(a, rows), xp.reshape(b, rows)))


def random_signs(rng: np.random.Generator, shape: tuple[int, ...], like: Array) -> Array:
    """±1 in every real component, of the type of `like`."""
    xp, count = namespace(like), components(like) * math.prod(shape)
    bits = np.unpackbits(np.frombuffer(rng.bytes(count // 8 + 1), np.uint8), count=count)
    signs = (1 - 2 * bits.view(np.int8)).astype(np.float32)
    values = signs.view(np.complex64) if components(like) == 2 else signs
    return xp.asarray(values.reshape(shape), dtype=like.dtype)
