"""The switch between portable array code and compiled kernels."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")


def is_on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def is_on_cuda(array: Any) -> bool:
    return type(array).__module__.startswith("cupy")


def kernel_package(array: Any) -> str | None:
    package = "cpu" if isinstance(array, np.ndarray) else "cuda" if is_on_cuda(array) else None
    return package if package and array.dtype.char in "fF" else None


def accelerated(portable: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """Hand single-precision arrays to the function of the same name in `linalg.cpu` or `.cuda`.

    The first argument decides. Everything else runs the portable code, which defines the result.
    """

    @cache
    def twin(package: str) -> Callable[Concatenate[Any, P], R]:
        module = f"mrisbl.linalg.{package}.{portable.__module__.rpartition('.')[2]}"
        kernels = import_module(module) if find_spec(module) else None
        return getattr(kernels, portable.__name__, portable)

    @wraps(portable)
    def dispatch(first: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        package = kernel_package(first)
        return (twin(package) if package else portable)(first, *args, **kwargs)

    return dispatch
