"""Where work runs: in this process, in a pool of processes, or on a Dask cluster.

Each is a `concurrent.futures.Executor`. Workers are given arrays and return arrays.
"""

import itertools
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import loky
import numpy as np

from mrisbl.errors import STOP_SIGNALS, MrisblError, StoppedError, UsageError, scratch_space

PATIENCE = 10  # seconds, for a Dask scheduler to answer
LEAST_DASK_THREADS = 16  # to keep busy, as a cluster may still be starting or may grow
QUEUED = 2  # tasks for each worker, so that none waits while the next is read

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    window: int  # tasks that are under way at once, which bounds the memory that they hold

    def map(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Outcomes as they finish. The first tasks start at once, and the rest as there is room."""
        futures = (self.executor.submit(work, item) for item in items)
        return self._finishing(set(itertools.islice(futures, self.window)), futures)

    def _finishing(self, running: set[Future], waiting: Iterator[Future]) -> Iterator[Any]:
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            while done:
                yield done.pop().result()
            running.update(itertools.islice(waiting, self.window - len(running)))


class InProcess(Executor):
    def submit(self, fn: Callable, /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@contextmanager
def local_workers(count: int, device: str) -> Iterator[Workers]:
    """Processes, or this one alone if `count` is below 2."""
    if count < 2:
        yield Workers(InProcess(), 1)
        return
    try:
        with process_pool(count, device) as pool:
            yield Workers(pool, QUEUED * count)
    except BrokenExecutor as error:
        raise StoppedError(
            "a worker died, perhaps for lack of memory; lower --threads, then add --resume"
        ) from error


@contextmanager
def process_pool(count: int, device: str) -> Iterator[Executor]:
    """Its processes end with the block, or with this process if that is killed."""
    watched, lifeline = multiprocessing.Pipe(duplex=False)
    with watched, lifeline, tempfile.TemporaryDirectory(prefix="mrisbl-") as scratch:
        pool = loky.ProcessPoolExecutor(
            count,
            context=multiprocessing.get_context("fork") if _may_fork(device) else None,
            result_reducers={np.ndarray: partial(_as_file, scratch)},
            initializer=_start_worker,
            initargs=(watched, lifeline, scratch),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _may_fork(device: str) -> bool:
    """A fork need not load the libraries again. But it inherits no GPU, and no other thread."""
    is_alone = threading.active_count() == 1 and not multiprocessing.parent_process()
    return sys.platform == "linux" and hasattr(os, "fork") and is_alone and device == "cpu"


def _start_worker(watched: Connection, lifeline: Connection, scratch: str) -> None:
    """The parent answers signals. Once its end of the pipe closes, it is gone."""

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            watched.recv()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    lifeline.close()
    threading.Thread(target=end_with_parent, daemon=True).start()


def _as_file(scratch: str, array: np.ndarray) -> tuple[Callable, tuple[Path]]:
    """How a worker sends an array. If it died amid a long message, the pool would hang."""
    path = Path(scratch, f"{os.urandom(8).hex()}.npy")
    with scratch_space("a unit's images"):
        np.save(path, array)
    return _from_file, (path,)


def _from_file(path: Path) -> np.ndarray:
    array = np.load(path)
    path.unlink()
    return array


@contextmanager
def dask_workers(address: str, most_tasks: int) -> Iterator[Workers]:
    """Those of a cluster that someone else started. Dask gives a lost worker's tasks to others."""
    try:
        import dask
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs an extra: pip install 'mrisbl[dask]'") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we say it in one line
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"no Dask scheduler answers at {address}; give its address, as tcp://HOST:8786"
        ) from error
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            threads = max(sum(client.nthreads().values()), LEAST_DASK_THREADS)
            yield Workers(client.get_executor(pure=False), min(QUEUED * threads, most_tasks))
        except distributed.KilledWorker as error:
            raise StoppedError(
                "several Dask workers died on one unit; give them more memory, then add --resume"
            ) from error
        except (MrisblError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise StoppedError("lost the Dask cluster; add --resume to continue") from error
            if isinstance(error, OSError):
                raise
            raise UsageError(
                f"a Dask worker failed ({error!r:.160}); install the same mrisbl on all of them"
            ) from error
