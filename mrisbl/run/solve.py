"""One unit, solved the same in this process, in another and on a worker far away."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mrisbl import __version__
from mrisbl.errors import concerning
from mrisbl.formats.assembly import Assembly
from mrisbl.mri.calibration import Noise
from mrisbl.mri.phase_reference import measured_samples, referred
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import Settings
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.mri.zero_filled import zero_filled
from mrisbl.run.record import unit_record
from mrisbl.run.units import Unit, unit_name
from mrisbl.scan import Measurement, Progress, Reconstruction


@dataclass(frozen=True)
class Task:
    """All that a unit's result depends on."""

    unit: Unit
    measurement: Measurement
    settings: Settings
    noise: Noise | None
    phase_reference: np.ndarray  # (coil,) of the whole scan
    record: dict[str, Any]  # what is known beforehand: its place and its sampled fraction
    dropped: tuple[str, ...]  # arrays of the result that nobody wants
    mask: np.ndarray | None  # of a volume, it goes with the first slab
    is_shown: bool  # in report.png


@dataclass(frozen=True)
class Solved:
    """All that is kept of a unit. A slab's arrays hold the planes that it keeps."""

    unit: Unit
    result: Reconstruction
    record: dict[str, Any]
    mask: np.ndarray | None = None
    # For report.png: (contrast, *grid), and of a slab its middle (z, y) plane.
    zero_filled: np.ndarray | None = None
    sampling: np.ndarray | None = None
    picture: np.ndarray | None = None  # format 1 stored the bytes of the PNG instead

    def add_to(self, assembly: Assembly) -> None:
        index, slab = self.unit.index, self.unit.slab
        assembly.write(index, self.result, self.mask, slab.kept if slab else None)


def solve(task: Task, source: str = "", progress: Progress = lambda fraction: None) -> Solved:
    """`source` names the input in errors."""
    started, slab = time.perf_counter(), task.unit.slab
    # BLAS's own threads would compete with the workers, and make sums depend on their number.
    with concerning(source), concerning(unit_name(task.record)), threadpool_limits(1):
        result = _reconstruct(task, progress)
        shown = _preview(task) if task.is_shown else ()
    unwanted: dict[str, Any] = dict.fromkeys(task.dropped)
    result = replace(result, **unwanted)
    record = task.record | unit_record(result.diagnostics)
    record |= {"version": __version__, "seconds": round(time.perf_counter() - started, 3)}
    result = slab.turned_back(result) if slab else result
    return Solved(task.unit, result, record, task.mask, *shown)


def _reconstruct(task: Task, progress: Progress) -> Reconstruction:
    """With the scan's phase reference, unless given maps or `real` settle the phase."""
    measurement, settings = task.measurement, task.settings
    if settings.method == "zero-filled":  # it has no maps to turn, and no prior to upset
        measurement = replace(measurement, phase_reference=task.phase_reference)
    elif settings.independent and measurement.phase_reference is None and measurement.kspace.any():
        shared = phase_reference(measured_samples(measurement.kspace))  # so that one turn suits all
        measurement = replace(measurement, phase_reference=shared)
    rng = np.random.default_rng([settings.seed, *task.unit.key])
    result = reconstruct_unit(measurement, settings, rng, task.noise, progress)
    if measurement.maps is not None or settings.real:
        return result
    return referred(result, task.phase_reference)


def _preview(task: Task) -> tuple[np.ndarray, np.ndarray]:
    image, mask = abs(zero_filled(task.measurement)), task.measurement.mask
    if slab := task.unit.slab:
        return image[:, slab.solved.index(slab.middle)], mask.max(1)
    return image, mask
