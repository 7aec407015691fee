"""CuPy as an array API namespace: what it lacks is here, and all other names are its own.

`array_api_compat` would do, but its `clip` waits for the device. Arrays are made on CuPy's
current device, the only one that we use.
"""

from collections.abc import Callable
from typing import Any

import cupy

from mrisbl.linalg.arrays import Array


def __getattr__(name: str) -> Any:
    return getattr(cupy, name)


def _taking_device(create: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *args, device=None, **kwargs: create(*args, **kwargs)


arange, asarray, ones, zeros = map(
    _taking_device, (cupy.arange, cupy.asarray, cupy.ones, cupy.zeros)
)


def clip(x: Array, min: float | None = None, max: float | None = None) -> Array:
    x = x if min is None else cupy.maximum(x, min)
    return x if max is None else cupy.minimum(x, max)


def sort(x: Array, stable: bool = True) -> Array:
    return cupy.sort(x)


def unstack(x: Array, axis: int = 0) -> tuple[Array, ...]:
    before = (slice(None),) * (axis % x.ndim)
    return tuple(x[*before, k] for k in range(x.shape[axis]))
