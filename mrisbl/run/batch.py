"""Many jobs, side by side in processes.

Small scans spend much of their time in Python, where threads would queue. And a scan that kills
its process takes no other with it.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from mrisbl.errors import MrisblError, SolverError
from mrisbl.run.budget import memory_budget
from mrisbl.run.failures import STOP_SIGNALS, TooLargeError, failure_path, note_failure
from mrisbl.run.heap import keep_freed_memory
from mrisbl.run.request import Job

LANE_BYTES = 500 << 20  # the least that is worth a process
Outcome = tuple[Job, MrisblError | None]


def run_batch(jobs: list[Job], cores: int, memory: int | None) -> Iterator[Outcome]:
    """As they end. What does not fit into its share of the memory waits for a larger share."""
    budget = memory_budget(memory, 1).size
    count = min(cores, max(budget // LANE_BYTES, 1))
    while jobs:
        count = min(count, len(jobs))
        shares = [(cores + lane) // count for lane in range(count)]
        outcomes, jobs = _side_by_side(jobs, shares, budget // count), []
        for job, error in outcomes:
            if isinstance(error, TooLargeError) and count > 1:
                jobs.append(replace(job, resume=job.resume or not job.overwrite))
                continue
            if error:
                note_failure(failure_path(job.output), error, job.files)
            yield job, error
        count //= 2


def _side_by_side(jobs: list[Job], shares: list[int], memory: int) -> Iterator[Outcome]:
    waiting, busy = deque(jobs), dict[Connection, tuple["_Lane", Job]]()

    def feed(lane: _Lane) -> None:
        if waiting:
            job = waiting.popleft()
            busy[lane.start(replace(job, threads=lane.threads, memory=memory))] = lane, job
        else:
            lane.close()

    lanes = [_Lane(threads) for threads in shares]
    try:
        for lane in lanes:
            feed(lane)
        while busy:
            ready = wait(busy)
            lane, job = busy.pop(next(pipe for pipe in busy if pipe in ready))
            error = lane.outcome(job)
            feed(lane)
            yield job, error
    finally:
        for lane in lanes:
            lane.close()


class _Lane:
    """A process that takes one job at a time, and is replaced if it dies."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._process: multiprocessing.process.BaseProcess | None = None

    def start(self, job: Job) -> Connection:
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._process = context.Process(target=_serve, args=[far_end], daemon=True)
            self._process.start()
            far_end.close()
        with suppress(OSError):  # a death shows in the outcome
            self._pipe.send(job)
        return self._pipe

    def outcome(self, job: Job) -> MrisblError | None:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            return TooLargeError(f"{job.inputs[0]}: its process died; it may need more memory")

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


def _serve(pipe: Connection) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # the parent answers, and this process ends with it
    gc.set_threshold(20_000)  # or else the libraries' many objects are scanned again and again
    keep_freed_memory()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_attempt(pipe.recv()))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)


def _attempt(job: Job) -> MrisblError | None:
    from mrisbl.run.job import run_job

    try:
        run_job(job, lambda message: None, lambda fraction: None)
    except MrisblError as error:
        return error
    except MemoryError:
        return TooLargeError(f"{job.inputs[0]}: ran out of memory; allow more")
    except Exception as error:  # no scan may stop the others
        return SolverError(f"{job.inputs[0]}: {error!r:.200}; `mrisbl recon` on it shows more")
    return None
