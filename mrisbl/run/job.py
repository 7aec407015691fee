"""One reconstruction, from input files to an output folder."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from mrisbl.errors import concerning
from mrisbl.formats.exports import check_exports, export
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.result import RESULT_NAME, result_writer
from mrisbl.recon.settings import Settings
from mrisbl.run.cost import affordable
from mrisbl.run.folder import RECORD_NAME, staged_folder
from mrisbl.run.picture import draw_unit
from mrisbl.run.plan import Plan
from mrisbl.run.record import checksum, run_record
from mrisbl.run.units import Unit, chosen_units
from mrisbl.run.workers import Progress, allotted_cores, run_units


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Path]
    output: Path
    settings: Settings = field(default_factory=Settings)
    read_options: ReadOptions = field(default_factory=ReadOptions)
    noise: float | Path | None = None
    slices: list[int] | None = None
    exports: Sequence[str] = ()
    save_maps: bool = False
    save_draws: bool = False
    threads: int | None = None
    memory: int | None = None  # bytes
    overwrite: bool = False


def plan_job(job: Job) -> Plan:
    scan = open_scan(job.inputs, job.read_options)
    with concerning(job.inputs[0]):
        indices = chosen_units(scan, job.slices)
        check_exports(scan.sizes, job.exports)
    return Plan(scan, indices, job.settings, job.noise, job.save_maps, job.save_draws)


def run_job(job: Job, note: Callable[[str], None], progress: Progress) -> dict[str, Any]:
    """Write the output folder, and return what its record holds."""
    started, plan = time.perf_counter(), plan_job(job)
    cores = job.threads or allotted_cores()
    with concerning(job.inputs[0]):
        cost = affordable(plan, cores, job.memory)
    with staged_folder(job.output, job.overwrite) as staging:
        for line in (*plan.scan.notes, f"{plan}: {cost}"):
            note(line)
        pictured = plan.middle_unit
        draw = partial(draw_unit, staging / "report.png", plan.scan)
        slab_width = len(plan.slabs[0].kept) if plan.slabs else None
        with result_writer(staging / RESULT_NAME, plan.scan, plan.indices, slab_width) as writer:

            def solve(unit: Unit, advance: Progress) -> dict[str, Any]:
                with concerning(job.inputs[0]):
                    solved = plan.solve(unit, advance, draw if unit == pictured else None)
                solved.add_to(writer)
                return solved.record

            units = run_units(solve, plan.units, cores, progress, cost.at_once)
        chores: list[Callable[[], Any]] = [
            partial(export, staging / RESULT_NAME, staging, ["nifti", *job.exports])
        ]
        chores += [partial(checksum, path) for path in job.inputs]
        _, *checksums = run_units(lambda chore, _: chore(), chores, cores, lambda fraction: None)
        record = run_record(plan.scan, job.settings, checksums, units)
        record["files"] = sorted([RECORD_NAME, *(path.name for path in staging.iterdir())])
        record |= {
            "threads": cores,
            "units_at_once": cost.at_once,
            "seconds": round(time.perf_counter() - started, 3),
        }
        (staging / RECORD_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    return record
