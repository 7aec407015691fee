"""One design, from input files to a mask, its order of acquisition and a plot."""

import csv
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats.axes import grid_axes
from mrisbl.formats.files import atomic_write, check_writable
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.writers import SUFFIXES, output_kind, write_masks
from mrisbl.linalg.devices import Device, device_array
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.design.greedy import Design, Map, Slice, design_mask, design_next
from mrisbl.run.resources import allotted_cores
from mrisbl.scan import Progress, Scan
from mrisbl.tools.design.comparison import Curves, draw_design, error_curves
from mrisbl.tools.design.inputs import open_scans, read_slices, scan_candidates

DESIGN_SHARE = 0.6  # of the time, when masks are compared afterwards


@dataclass(frozen=True)
class DesignJob:
    """Each field is the option of the same name. One of `acceleration` and `next` is given."""

    inputs: Sequence[Path]
    output: Path
    read_options: ReadOptions
    acceleration: float | None
    next: int | None
    points: bool
    join: int
    slices: list[int] | None
    calibration: int | None
    compare: bool
    seed: int
    device: Device
    threads: int | None
    overwrite: bool


def run_design(job: DesignJob, note: Callable[[str], None], progress: Progress) -> dict[str, Any]:
    """Write the three files, and return what `--json` prints."""
    started = time.perf_counter()
    device_array(job.device)  # a missing GPU shows before the reading
    order_path, plot_path = _claim_outputs(job)
    scan, slices = _read(job, note)
    candidates = scan_candidates(scan, job.points)
    # BLAS's own threads would compete with ours, and make sums depend on their number.
    with threadpool_limits(1), ThreadPoolExecutor(job.threads or allotted_cores()) as pool:
        design, curves = _design(job, slices, candidates, pool.map, progress)
    rows, chosen = _order_rows(design, scan), design.chosen()
    with (
        atomic_write(order_path, job.overwrite) as table,
        atomic_write(plot_path, job.overwrite) as plot,
    ):
        with table.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        draw_design(plot, design, curves)
        write_masks(job.output, candidates.spread(chosen, scan.shots or scan.grid), job.overwrite)
    return {
        "path": str(job.output),
        "order_path": str(order_path),
        "plot_path": str(plot_path),
        "candidates": candidates.noun,
        "chosen": chosen.sum(1).tolist(),
        "acceleration": chosen.size / int(chosen.sum()),
        "slices_used": len(slices),
        "error_percent": {name: points[-1][1] for name, points in curves.items()},
        "curves": curves,
        "order": rows,
        "seconds": round(time.perf_counter() - started, 3),
    }


def _design(
    job: DesignJob, slices: list[Slice], candidates: GridCandidates, each: Map, progress: Progress
) -> tuple[Design, Curves]:
    compares = job.compare and job.next is None
    share = DESIGN_SHARE if compares else 1
    common = job.seed, lambda fraction: progress(share * fraction), each, job.device
    with concerning(f"{job.inputs[0]}{' and the others' * (len(job.inputs) > 1)}"):
        if job.acceleration is not None:
            design = design_mask(slices, candidates, job.acceleration, job.calibration, *common)
        else:
            design = design_next(slices, candidates, job.next or 0, *common)
    if not compares:
        return design, {}

    def advance(fraction: float) -> None:
        progress(share + (1 - share) * fraction)

    return design, error_curves(design, slices[len(slices) // 2], advance, each, job.device)


def _claim_outputs(job: DesignJob) -> tuple[Path, Path]:
    """The paths of the order and the plot. A place that is taken fails now, not after the work."""
    kind, name = output_kind(job.output), job.output.name
    stem = next(name.removesuffix(suffix) for suffix in SUFFIXES if name.endswith(suffix))
    beside = job.output.with_name(f"{stem}_order.csv"), job.output.with_name(f"{stem}_design.png")
    if job.output.resolve() in {path.resolve() for path in job.inputs}:
        raise UsageError(f"{job.output}: is an input; give -o another name")
    for path in (job.output, *beside, *[job.output.with_suffix(".hdr")] * (kind == "cfl")):
        check_writable(path, job.overwrite)
    return beside


def _read(job: DesignJob, note: Callable[[str], None]) -> tuple[Scan, list[Slice]]:
    """The first scan, which the mask is written for, and the slices of all."""
    scans = open_scans(job.inputs, job.join, job.read_options)
    if job.next and len(scans) > 1:
        raise UsageError(f"--next takes one scan; for contrasts, add --join {len(job.inputs)}")

    def describe(scan: Scan) -> str:
        candidates, n_contrasts = scan_candidates(scan, job.points), scan.sizes.get("contrast", 1)
        size = " by ".join(map(str, candidates.plane))
        return f"{size} {candidates.noun} and {n_contrasts} contrast(s)"

    first_path, first = scans[0]
    slices = []
    for path, scan in scans:
        if describe(scan) != describe(first):
            raise DataError(
                f"{path}: has {describe(scan)}, but {first_path} has {describe(first)}; "
                "one mask needs scans of one protocol"
            )
        if scan.shots and (job.points or job.calibration or output_kind(job.output) == "cfl"):
            raise UsageError(f"{path}: shots take no --points, --calibration or .cfl mask")
        for line in scan.notes:
            note(line)
        slices += read_slices(path, scan, job.slices, job.points, must_be_full=not job.next)
    return first, slices


def _order_rows(design: Design, scan: Scan) -> list[dict[str, Any]]:
    plane = design.candidates.plane
    places = np.transpose(np.unravel_index([c.candidate for c in design.order], plane)).tolist()
    return [
        {
            "step": step,
            "contrast": choice.contrast,
            **dict(zip(["shot"] if scan.shots else grid_axes(scan.sizes), place, strict=False)),
            "gain_nats": None if choice.gain is None else float(f"{choice.gain:.5g}"),
        }
        for step, (choice, place) in enumerate(zip(design.order, places, strict=True), 1)
    ]
