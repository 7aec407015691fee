"""One unit of a job, the same on a local core and on a worker far away."""

import io
import time
from dataclasses import replace
from functools import partial

from mrisbl import __version__
from mrisbl.errors import DataError, concerning
from mrisbl.formats.exports import check_exports
from mrisbl.formats.inputs import open_scan
from mrisbl.run.picture import draw_unit
from mrisbl.run.plan import Plan, Solved
from mrisbl.run.request import Job
from mrisbl.run.slabs import Slab
from mrisbl.run.store.identity import Stamps, stamps
from mrisbl.run.units import Unit, chosen_units
from mrisbl.scan import Progress


def plan_job(job: Job, slabs: list[Slab] | None = None) -> Plan:
    scan = open_scan(job.inputs, job.read_options)
    with concerning(job.inputs[0]):
        indices = chosen_units(scan, job.slices)
        check_exports(scan.sizes, job.exports)
    return Plan(scan, indices, job.settings, job.noise, job.save_maps, job.save_draws, slabs)


def solve_unit(job: Job, plan: Plan, seen: Stamps, unit: Unit, progress: Progress) -> Solved:
    """`seen` is how the files looked when their checksums were taken."""
    started, picture = time.perf_counter(), io.BytesIO()
    draw = partial(draw_unit, picture, plan.scan) if unit == plan.middle_unit else None
    with concerning(job.inputs[0]):
        solved = plan.solve(unit, progress, draw)
    now = stamps(job)
    for file in seen:
        if now.get(file) != seen[file]:
            raise DataError(f"{file}: changed while it was being read; start again")
    facts = {"version": __version__, "seconds": round(time.perf_counter() - started, 3)}
    return replace(solved, record=solved.record | facts, picture=picture.getvalue() or None)
