"""Units of work on all allotted cores."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from mrisbl.scan import Progress

Unit = TypeVar("Unit")
Outcome = TypeVar("Outcome")


class _AbandonedError(Exception):
    """Ends a unit early, because another failed or the user interrupted."""


def allotted_cores() -> int:
    """SLURM does not always bind a job to its cores, so its word counts beside the affinity."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, slurm_number("SLURM_CPUS_PER_TASK") or cores or 1)


def slurm_number(name: str) -> int:
    """0 if the variable is not set."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so a batch looks again only after an import."""
    return ThreadpoolController()


def run_units(
    work: Callable[[Unit, Progress], Outcome],
    units: Sequence[Unit],
    threads: int,
    progress: Progress,
    at_once: int | None = None,
) -> list[Outcome]:
    """Threads suffice: FFTs, kernels and NumPy all release the interpreter's lock."""
    fractions = [0.0] * len(units)
    lock, abandoned = threading.Lock(), threading.Event()

    def run(number: int) -> Outcome:
        def advance(fraction: float) -> None:
            if abandoned.is_set():
                raise _AbandonedError
            with lock:
                fractions[number] = fraction
                progress(sum(fractions) / len(units))

        outcome = work(units[number], advance)
        advance(1.0)
        return outcome

    # BLAS's own threads would compete with ours, and make sums depend on their number.
    one_thread = _libraries(len(sys.modules)).limit(limits=1)
    with one_thread, ThreadPoolExecutor(at_once or threads) as pool:
        futures = [pool.submit(run, number) for number in range(len(units))]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
