"""The array API, so that one copy of each algorithm serves any device."""

import math
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from mrisbl.linalg.dispatch import accelerated, is_on_cuda, is_on_host

Array = Any  # NumPy's, CuPy's, or that of any library that follows the array API

# The eight bits of each byte, as signs.
SIGNS = 1 - 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)
TINY = 1e-30


def namespace(array: Array) -> ModuleType:
    if is_on_cuda(array):
        return import_module("mrisbl.linalg.cuda.standard")
    return array.__array_namespace__()


def to_device(values: Any, like: Array, dtype: Any = None) -> Array:
    """`values` on the device of `like`."""
    return namespace(like).asarray(values, dtype=dtype, device=like.device)


def to_host(array: Array) -> np.ndarray:
    """This waits for the device."""
    if is_on_host(array):
        return array
    return array.get() if is_on_cuda(array) else np.from_dlpack(array, device="cpu")


def spatial_axes(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))


def squared_magnitude(array: Array) -> Array:
    xp = namespace(array)
    if xp.isdtype(array.dtype, "complex floating"):
        array = xp.abs(array)
    return array * array


def lengths(vectors: Array, axis: int) -> Array:
    xp = namespace(vectors)
    return xp.sqrt(xp.sum(squared_magnitude(vectors), axis=axis))


def phase_factor(values: Array) -> Array:
    """exp(i · phase)."""
    xp, magnitude = namespace(values), namespace(values).abs(values)
    return xp.where(magnitude > TINY, values / xp.clip(magnitude, min=TINY), xp.ones_like(values))


def central(shape: tuple[int, ...], size: tuple[int, ...]) -> tuple[Any, ...]:
    """Index of the block of `size` in the last axes that keeps the centre at `n // 2`."""
    starts = [n // 2 - m // 2 for n, m in zip(shape[-len(size) :], size, strict=True)]
    return (..., *(slice(start, start + m) for start, m in zip(starts, size, strict=True)))


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...], like: Array) -> Array:
    """Noise of the type of `like` in which every real component has unit variance."""
    xp = namespace(like)
    real_type = np.float32 if xp.finfo(like.dtype).bits == 32 else np.float64
    if xp.isdtype(like.dtype, "real floating"):
        return to_device(rng.standard_normal(shape, real_type), like)
    parts = rng.standard_normal((*shape, 2), real_type)
    return to_device(parts.view(np.result_type(real_type, np.complex64))[..., 0], like)


def components(array: Array) -> int:
    """Real numbers in one element."""
    return 2 if namespace(array).isdtype(array.dtype, "complex floating") else 1


def leading(values: Array, like: Array) -> Array:
    """One value for each index of the first axis of `like`, shaped to broadcast against it."""
    return namespace(like).reshape(values, (-1, *(1,) * (like.ndim - 1)))


def stacked(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Like `stack`, but a lone array is not copied."""
    xp = namespace(arrays[0])
    return xp.stack(arrays, axis=axis) if len(arrays) > 1 else xp.expand_dims(arrays[0], axis=axis)


def each(function: Callable[[Array], Array], batch: Array) -> Array:
    return stacked([function(batch[k, ...]) for k in range(batch.shape[0])])


@accelerated
def inner(a: Array, b: Array) -> Array:
    """Real inner products, one for each index of the first axis."""
    xp = namespace(a)
    rows = (a.shape[0], -1)
    return xp.real(xp.vecdot(xp.reshape(a, rows), xp.reshape(b, rows)))


@accelerated
def add_scaled(total: Array, factors: Array, x: Array) -> Array:
    """total + factors · x, which may overwrite `total`. The factors are real, from `leading`."""
    total += factors * x
    return total


def random_signs(rng: np.random.Generator, shape: tuple[int, ...], like: Array) -> Array:
    """±1 in every real component, of the type of `like`. Only bits travel to the device."""
    xp, size = namespace(like), math.prod(shape)
    octets = to_device(np.frombuffer(rng.bytes(components(like) * size // 8 + 1), np.uint8), like)
    table = to_device(
        SIGNS.view(np.complex64) if components(like) == 2 else SIGNS, like, like.dtype
    )
    signs = xp.take(table, xp.astype(octets, xp.int64), axis=0)
    return xp.reshape(xp.reshape(signs, (-1,))[:size], shape)


def dot(a: Array, b: Array) -> float:
    """`inner`, summed over the first axis too."""
    return float(namespace(a).sum(inner(a, b)))
