"""Where the arrays of a solve live. An empty array stands for its device in `to_device`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Literal

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import Array

Device = Literal["cpu", "cuda"]

HOST = np.zeros(0, np.complex64)
FFT_PLANS = 64  # kept by each thread; one slice can need more than CuPy's 16

_thread = threading.local()


def device_array(device: Device) -> Array:
    return HOST if device == "cpu" else _cupy().asarray(HOST)


def free_gpu_bytes() -> int:
    cupy = _cupy()
    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()


@contextmanager
def own_stream(device: Device) -> Iterator[None]:
    """Let this thread's work overlap that of others. Only host arrays may enter or leave."""
    if device == "cpu":
        yield
        return
    cupy = _cupy()
    # CuPy reuses memory and FFT plans only within a stream, so a thread keeps its own.
    if not hasattr(_thread, "stream"):
        _thread.stream = cupy.cuda.Stream(non_blocking=True)
        cupy.fft.config.get_plan_cache().set_size(FFT_PLANS)
    with _thread.stream:
        yield


@cache
def _cupy() -> ModuleType:
    if not find_spec("cupy"):
        raise UsageError("--device cuda needs CuPy: pip install 'mrisbl[gpu]'")
    try:
        import cupy

        # CuPy loads its compiler, cuFFT and cuBLAS only when they are first used.
        trial = cupy.fft.fft(cupy.ones((2, 2), np.complex64) * 2)
        (trial @ trial).get()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"--device cuda found no working GPU ({cause:.160}); check nvidia-smi, or use the CPU"
        ) from error
    return cupy
