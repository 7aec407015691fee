"""Kernels compiled by numba, with their machine code cached on disk.

Numba's cache has two gaps. It notices changes only in a function's own file. And it numbers a
function's versions through one index, so jobs that start together can be handed each other's code.
Both close when each version has an index of its own, so it gets a name of its own: the function's,
with a digest of all that its machine code depends on.
"""

import hashlib
import pickle
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
import numpy as np


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.njit(cache=True)`, for functions that Python calls with positional arguments.

    All that such a function calls or reads must lie in its own folder.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        sources = _digest_of_sources(Path(function.__code__.co_filename).parent)
        versions: dict[object, Callable[..., Any]] = {}

        def version(signature: tuple) -> Callable[..., Any]:
            named = _renamed(function, sources, signature, numba.__version__, _processor())
            try:
                return numba.njit(signature, cache=True, **options)(named)
            except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
                # No folder is writable, or the disk is full, or a file is damaged.
                return numba.njit(signature, **options)(named)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if (kind := _kind(arguments)) not in versions:
                versions[kind] = version(tuple(map(numba.typeof, arguments)))
            return versions[kind](*arguments)

        return call

    return decorate


def _kind(value: Any) -> object:
    """Tells apart what `numba.typeof` does, which takes as long as a small kernel."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return tuple(map(_kind, value))
    return type(value) if isinstance(value, (int, float, np.generic)) else value


def _renamed(function: Callable[..., Any], *key: object) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    return copy


@cache
def _digest_of_sources(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()


def _processor() -> str:
    """The nodes of a cluster share a cache, but not always their instruction set."""
    return llvmlite.binding.get_host_cpu_name()
