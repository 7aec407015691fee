"""One reconstruction, from input files to an output folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mrisbl.errors import concerning
from mrisbl.formats.exports import export
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.noise import read_noise_covariance
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.result import RESULT_NAME, ResultWriter
from mrisbl.linalg.arrays import central
from mrisbl.recon.calibration import Noise
from mrisbl.recon.reconstruct import reconstruct_unit
from mrisbl.recon.settings import Settings
from mrisbl.recon.zero_filled import zero_filled
from mrisbl.report.summary import draw_summary
from mrisbl.run.folder import RECORD_NAME, staged_folder
from mrisbl.run.record import checksum, run_record, unit_record
from mrisbl.run.units import chosen_units, unit_name, unit_position
from mrisbl.run.workers import Progress, allotted_cores, run_units
from mrisbl.scan import Index, Measurement, Reconstruction, Scan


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
    overwrite: bool = False


def run_job(job: Job, note: Callable[[str], None], progress: Progress) -> dict[str, Any]:
    """Write the output folder, and return what its record holds."""
    started, threads = time.perf_counter(), job.threads or allotted_cores()
    scan = open_scan(job.inputs, job.read_options)
    with concerning(job.inputs[0]):
        indices = chosen_units(scan, job.slices)
    noise = _known_noise(job.noise, scan)
    with staged_folder(job.output, job.overwrite) as staging:
        for line in scan.notes:
            note(line)
        with ResultWriter(staging / RESULT_NAME, scan, indices) as writer:

            def solve(index: Index, advance: Progress) -> dict[str, Any]:
                measurement, name = scan.read(index), unit_name(scan, index)
                rng = np.random.default_rng([job.settings.seed, *index])
                with concerning(job.inputs[0]), concerning(name) if name else nullcontext():
                    result = reconstruct_unit(measurement, job.settings, rng, noise, advance)
                stored = result if job.save_maps else replace(result, maps=None)
                stored = stored if job.save_draws else replace(stored, draws=None)
                writer.write(index, stored, measurement.mask)
                if index == indices[len(indices) // 2]:
                    _draw(staging / "report.png", scan, measurement, result, name)
                return unit_record(unit_position(scan, index), measurement.mask, result.diagnostics)

            units = run_units(solve, indices, threads, progress)
        chores: list[Callable[[], Any]] = [
            partial(export, staging / RESULT_NAME, staging, ["nifti", *job.exports])
        ]
        chores += [partial(checksum, path) for path in job.inputs]
        _, *checksums = run_units(lambda chore, _: chore(), chores, threads, lambda fraction: None)
        record = run_record(scan, job.settings, checksums, units)
        record["files"] = sorted([RECORD_NAME, *(path.name for path in staging.iterdir())])
        record |= {"threads": threads, "seconds": round(time.perf_counter() - started, 3)}
        (staging / RECORD_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    return record


def _known_noise(given: float | Path | None, scan: Scan) -> Noise | None:
    n_contrasts, n_coils = (scan.sizes.get(axis, 1) for axis in ("contrast", "coil"))
    if isinstance(given, Path):
        return Noise.given(read_noise_covariance(given, n_coils), n_contrasts, n_coils)
    if given is not None:
        return Noise.given(given, n_contrasts, n_coils)
    if scan.noise_covariance is not None:
        return Noise(scan.noise_covariance, exact=False, source="noise scan")
    return None


def _draw(
    path: Path, scan: Scan, measurement: Measurement, result: Reconstruction, title: str
) -> None:
    kept = central(scan.grid, scan.crop or scan.grid)
    std = result.magnitude_std
    std = std[kept] if std is not None and np.isfinite(std).all() else None
    draw_summary(
        path,
        zero_filled=abs(zero_filled(measurement))[kept],
        reconstruction=replace(result, mean=result.mean[kept], magnitude_std=std),
        mask=measurement.mask,
        title=f"mrisbl recon: {title}" if title else "mrisbl recon",
    )
