"""The switch between portable array code and compiled kernels."""

import importlib
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from mrisbl.linalg.arrays import Array

P = ParamSpec("P")
R = TypeVar("R")


def accelerated(portable: Callable[Concatenate[Array, P], R]) -> Callable[Concatenate[Array, P], R]:
    """Hand single-precision NumPy arrays to the function of the same name in `linalg.cpu`.

    The first argument decides. Everything else runs the portable code, which defines the result.
    """
    module = f"mrisbl.linalg.cpu.{portable.__module__.rpartition('.')[2]}"

    @wraps(portable)
    def dispatch(first: Array, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if isinstance(first, np.ndarray) and first.dtype.char in "fF":
            kernel = getattr(importlib.import_module(module), portable.__name__)
            return kernel(first, *args, **kwargs)
        return portable(first, *args, **kwargs)

    return dispatch
