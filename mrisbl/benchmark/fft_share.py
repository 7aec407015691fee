"""How much of a solve its Fourier transforms take, which is the limit of its speed."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import scipy.fft

from mrisbl.benchmark.cases import Case, reconstruct, warm_up
from mrisbl.benchmark.measure import measure_call
from mrisbl.benchmark.results import Row
from mrisbl.mri.settings import Settings


def fft_share(case: Case) -> Row:
    """Of the default method on one thread, calibration included.

    One FFT is one image of one coil, along one of its axes or along all.
    """
    samples, seconds = [], []

    def timed(transform: Callable[..., Any], array: np.ndarray, *more: Any, **named: Any) -> Any:
        start = time.perf_counter()
        result = transform(array, *more, **named)
        seconds.append(time.perf_counter() - start)
        samples.append(array.size)
        return result

    warm_up(case, Settings())
    with ExitStack() as spies:
        for name in ("fftn", "ifftn"):
            spy = partial(timed, getattr(scipy.fft, name))
            spies.enter_context(mock.patch.object(scipy.fft, name, spy))
        _, cost = measure_call(partial(reconstruct, case, Settings(), threads=1))
    return {
        "case": str(case),
        "FFTs": round(sum(samples) / case.measurement.counts[0].size),
        "seconds": cost.seconds,
        "FFT_seconds": sum(seconds),
        "FFT_share_percent": 100 * sum(seconds) / cost.seconds,
        "rest_over_FFTs": cost.seconds / sum(seconds) - 1,
    }
