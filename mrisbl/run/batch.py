"""Many jobs side by side, each in a process, so that one that dies does not end the others."""

import gc
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrisbl.errors import MrisblError, SolverError, TooLargeError
from mrisbl.formats.result import Verdict
from mrisbl.run.executor import Workers, process_pool
from mrisbl.run.pipeline import run_job
from mrisbl.run.record import failures
from mrisbl.run.request import Job
from mrisbl.run.resources import memory_budget
from mrisbl.run.store import Folder

LEAST_SHARE = 500 << 20  # bytes that are worth a process


@dataclass(frozen=True)
class Outcome:
    job: Job
    error: MrisblError | None = None  # why there is no result
    verdict: Verdict | None = None
    failures: list[str] = field(default_factory=list)  # of the result's units


def run_batch(jobs: list[Job], cores: int, memory: int | None) -> Iterator[Outcome]:
    """As they end. What does not fit into its share of the memory waits for a larger share."""
    budget = memory_budget(memory).size
    count = min(cores, max(budget // LEAST_SHARE, 1))
    while jobs:
        count = min(count, len(jobs))
        shared = [replace(job, threads=cores // count, memory=budget // count) for job in jobs]
        jobs = []
        for outcome in _side_by_side(shared, count):
            job = outcome.job
            if isinstance(outcome.error, TooLargeError) and count > 1:
                jobs.append(replace(job, resume=job.resume or not job.overwrite))
                continue
            if outcome.error and not job.output.is_file():
                Folder(job.output).note_failure(outcome.error, job.files)
            yield outcome
        count //= 2


def _side_by_side(jobs: list[Job], count: int) -> Iterator[Outcome]:
    """A death breaks the pool. The jobs under way count as too large; the rest get a new one."""
    waiting, running = deque(jobs), dict[Path, Job]()

    def starting() -> Iterator[Job]:
        while waiting:
            job = waiting.popleft()
            running[job.output] = job
            yield job

    while waiting:
        try:
            with process_pool(count, jobs[0].settings.device) as pool:
                for outcome in Workers(pool, count).map(_attempt, starting()):
                    del running[outcome.job.output]
                    yield outcome
        except BrokenExecutor:
            while running:
                job = running.popitem()[1]
                cause = f"{job.inputs[0]}: its process died; it may need more memory"
                yield Outcome(job, TooLargeError(cause))


def _attempt(job: Job) -> Outcome:
    gc.collect()  # the last scan's picture, whose cycles Python would leave for dozens of scans
    try:
        record = run_job(job, lambda message: None, lambda fraction: None)
    except MrisblError as error:
        return Outcome(job, error)
    except Exception as error:  # no scan may stop the others
        cause = f"{job.inputs[0]}: {error!r:.200}; `mrisbl recon` on it shows more"
        return Outcome(job, SolverError(cause))
    return Outcome(job, None, record["verdict"], failures(record["units"]))
