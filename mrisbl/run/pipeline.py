"""One reconstruction from end to end: read, solve, store, write."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from mrisbl.errors import (
    DataError,
    MrisblError,
    OccupiedError,
    UsageError,
    concerning,
    machine_faults,
)
from mrisbl.formats.exports import check_exports
from mrisbl.formats.inputs import open_scan
from mrisbl.run.admission import admit
from mrisbl.run.executor import Workers, dask_workers, local_workers
from mrisbl.run.manifest import Manifest, Stamps, identify
from mrisbl.run.plan import Plan
from mrisbl.run.record import Record, worst_verdict
from mrisbl.run.request import Job
from mrisbl.run.resources import affordable, allotted_cores, tasks_that_fit
from mrisbl.run.solve import Task, solve
from mrisbl.run.store import Folder, Store
from mrisbl.run.units import Unit, chosen_units, share_of
from mrisbl.run.write import incomplete, load_writers, write
from mrisbl.scan import Progress

Note = Callable[[str], None]


def run_job(job: Job, note: Note, progress: Progress) -> Record:
    """Write the output folder, and return its record. A shard only stores and reports its units."""
    started, folder = time.perf_counter(), Folder(job.output)
    cores = job.threads or allotted_cores()
    with _failure_noted(job, folder):
        stamps = Stamps(job)
        plan, wanted, at_once, outlook = _open(job, cores)
        with _claimed(job, folder, wanted, note) as store:
            if store is None:
                note("already finished")
                return folder.record()
            store.run.impose(plan)
            for line in (*plan.scan.notes, f"{plan}: {outlook}"):
                note(line)
            units = share_of(plan.units, job.shard)
            records = store.records(units)
            missing = [unit for unit in units if unit not in records]
            if records or job.shard:
                note(f"solving {len(missing)}; {len(records)} already stored")

            def read(unit: Unit) -> Task:
                with concerning(job.inputs[0]):
                    task = plan.read(unit)
                stamps.check()
                return task

            work = partial(solve, source=str(job.inputs[0]))
            if len(missing) == 1 and not job.scheduler:  # it stays in this process
                work = partial(work, progress=progress)
            with _workers(job, plan, min(at_once, len(missing))) as workers:
                results = workers.map(work, map(read, missing))
                if not job.shard:
                    load_writers()
                for number, solved in enumerate(results, 1):
                    store.save(solved)
                    records[solved.unit] = solved.record
                    progress(number / len(missing))
            if job.shard:
                return _shard_record(job.shard, [records[unit] for unit in units])
        return write(store, started, threads=cores, units_at_once=at_once)


def merge_shards(path: Path) -> Record:
    """Write the result from the stored units. A finished folder stays as it is."""
    started, folder = time.perf_counter(), Folder(path)
    if (run := folder.manifest()) is None:
        if "units" not in (record := folder.record()):
            raise UsageError(f"{path}: holds no run; give the folder that the shards wrote to")
        return record
    store = Store(folder, run)
    if missing := set(run.units) - store.present():
        if folder.has_result_of(run):
            return folder.record()
        raise incomplete(store, missing, "missing")
    return write(store, started)


def _open(job: Job, cores: int) -> tuple[Plan, Manifest, int, str]:
    """The plan, its manifest, how many units to solve at once, and that in words."""
    with ThreadPoolExecutor(1) as beside:
        identity = beside.submit(identify, job)  # the checksums
        scan = open_scan(job.inputs, job.read_options)
        with concerning(job.inputs[0]):
            indices = chosen_units(scan, job.slices)
            check_exports(scan.sizes, job.exports)
        plan = Plan(scan, indices, job.settings, job.noise, job.save_maps, job.save_draws)
        with concerning(job.inputs[0]):
            cost = None if job.scheduler else affordable(plan, cores, job.memory)
    wanted = Manifest.of(job, plan, identity.result())
    return (plan, wanted, cost.at_once, str(cost)) if cost else (plan, wanted, 1, "on the cluster")


def _workers(job: Job, plan: Plan, count: int) -> AbstractContextManager[Workers]:
    if job.scheduler and count:
        return dask_workers(job.scheduler, tasks_that_fit(plan, job.memory))
    return local_workers(count, job.settings.device)


def _shard_record(shard: tuple[int, int], units: list[Record]) -> Record:
    numbers = {"shard": shard[0], "shards": shard[1], "units_in_shard": len(units)}
    return numbers | {"verdict": worst_verdict(units), "units": units}


@contextmanager
def _claimed(job: Job, folder: Folder, wanted: Manifest, note: Note) -> Iterator[Store | None]:
    """The run's store, or None if it is finished.

    A run that this job began is removed again if its data are bad, or if it stored nothing.
    """
    with folder.writing():
        was_there = folder.path.exists()
        run, is_new = admit(job, folder, wanted, note)
        if run:
            folder.failure_path(job.shard).unlink(missing_ok=True)
    if run is None:
        yield None
        return
    store = Store(folder, run)
    try:
        yield store
    except OccupiedError:
        if not folder.has_result_of(run):  # or else a twin of this run has finished it
            raise
    except (MrisblError, MemoryError, OSError) as error:
        with suppress(OSError):
            is_useless = isinstance(error, DataError) or not any(store.path.iterdir())
            if is_new and is_useless and not job.shard:
                folder.release()
                if not was_there:
                    folder.path.rmdir()
        raise


@contextmanager
def _failure_noted(job: Job, folder: Folder) -> Iterator[None]:
    try:
        with machine_faults("add --resume, which keeps the units that are stored"):
            yield
    except MrisblError as error:
        if job.continues:
            folder.note_failure(error, job.files, job.shard)
        raise
