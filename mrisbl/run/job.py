"""Carry out a job: solve the units that its folder lacks, store them, and write the result."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from mrisbl.errors import DataError, MrisblError, UsageError, concerning
from mrisbl.run.cost import affordable
from mrisbl.run.failures import OccupiedError, TooLargeError, failure_path, note_failure
from mrisbl.run.forks import may_fork, run_forked
from mrisbl.run.plan import Plan, Solved
from mrisbl.run.request import Job
from mrisbl.run.solving import plan_job, solve_unit
from mrisbl.run.store.admission import admit
from mrisbl.run.store.finish import Take, finish
from mrisbl.run.store.folder import Folder
from mrisbl.run.store.identity import Stamps, identify, stamps
from mrisbl.run.store.manifest import Manifest
from mrisbl.run.store.parts import Parts
from mrisbl.run.units import Unit, share_of
from mrisbl.run.workers import allotted_cores, run_units
from mrisbl.scan import Progress

Note = Callable[[str], None]


def run_job(job: Job, note: Note, progress: Progress) -> dict[str, Any]:
    """Write the output folder, and return what its record holds; of a shard, only its numbers."""
    failure = failure_path(job.output, job.shard)
    try:
        return _run(job, note, progress)
    except MrisblError as error:
        if job.continues:
            note_failure(failure, error, job.files)
        raise


def _run(job: Job, note: Note, progress: Progress) -> dict[str, Any]:
    started, folder, seen = time.perf_counter(), Folder(job.output), stamps(job)
    with ThreadPoolExecutor(1) as beside:
        identity = beside.submit(identify, job)
        plan = plan_job(job)
        if job.settings.method != "zero-filled" and not job.scheduler:
            import_module("mrisbl.linalg.cpu.kronecker")  # numba loads while the files are summed
    cores = job.threads or allotted_cores()
    at_once, outlook = (1, "on the cluster") if job.scheduler else _fit(job, plan, cores)
    wanted = Manifest.of(plan, identity.result(), job.shard[1] if job.shard else 1)
    with folder.writing():
        was_there = folder.path.exists()
        run, is_new = admit(job, folder, wanted)
        if run is None:
            note("already finished")
            return folder.record()
        failure_path(job.output, job.shard).unlink(missing_ok=True)
    if run.slabs != plan.slabs:  # an earlier release cut them otherwise
        plan = plan_job(job, run.slabs)
    parts, units = folder.parts(run), share_of(plan.units, job.shard)
    for line in (*plan.scan.notes, f"{plan}: {outlook}"):
        note(line)
    work = _Work(job, plan, seen, parts, units, cores, at_once, note, progress)
    if job.shard:
        try:
            with folder.writing():
                work.supply(lambda solved: None)
        except OccupiedError:
            if not folder.has_result_of(run):
                raise
        return {"shard": job.shard[0], "shards": job.shard[1], "units_in_shard": len(units)}
    try:
        return finish(folder, run, work.supply, started, threads=cores, units_at_once=at_once)
    except MrisblError as error:
        is_useless = isinstance(error, DataError) or not parts.stored(units)
        if is_new and is_useless and not isinstance(error, OccupiedError):
            with suppress(OSError):
                folder.release()
                if not was_there:
                    folder.path.rmdir()
        raise


def _fit(job: Job, plan: Plan, cores: int) -> tuple[int, str]:
    try:
        with concerning(job.inputs[0]):
            cost = affordable(plan, cores, job.memory)
    except UsageError as error:
        raise TooLargeError(str(error)) from error
    return cost.at_once, str(cost)


@dataclass(frozen=True)
class _Work:
    job: Job
    plan: Plan
    seen: Stamps
    parts: Parts
    units: list[Unit]
    cores: int
    at_once: int
    note: Note
    progress: Progress

    def supply(self, take: Take) -> None:
        """Hand over each unit: as it was stored, or once it is solved and stored."""
        stored, missing = self.parts.stored(self.units), []
        for unit in self.units:
            if unit in stored and (solved := self.parts.load(unit)):
                take(solved)
            else:
                missing.append(unit)
        if stored or self.job.shard:
            self.note(f"solving {len(missing)}; {len(self.units) - len(missing)} already stored")

        def keep(solved: Solved) -> None:
            self.parts.save(solved)
            take(solved)

        solve = partial(solve_unit, self.job, self.plan, self.seen)
        if self.job.scheduler and missing:
            from mrisbl.run.remote import solve_remotely

            solve_remotely(self.job, self.plan.slabs, self.seen, missing, keep, self.progress)
        elif min(self.at_once, len(missing)) > 1 and self.plan.can_fork and may_fork():
            run_forked(solve, missing, keep, self.cores, self.progress, self.at_once)
        else:
            run_units(
                lambda *task: keep(solve(*task)), missing, self.cores, self.progress, self.at_once
            )
