"""Sampling design: a mask designed on one subject, tried on others.

Designs lines on the first SCAN, and reconstructs every SCAN with them and with low-pass, regular
and four random masks of as many lines. Each SCAN is fully sampled 2-D k-space; FILE:NAME picks one
array. For one with fewer lines, the mask is designed on as many central lines of the first.
Without files, the subjects are three planes of the phantom. Except at the quick size, BART is
tuned on the other subjects, for the designed mask and for the best usual one.

\b
Examples:
  mrisbl benchmark design --quick
  mrisbl benchmark design first.mat:kspace second.cfl --axes x,y,coil --axes ""
"""

from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from mrisbl.benchmark import cases
from mrisbl.benchmark.measure import measure_call
from mrisbl.benchmark.peers import Judge, bart_version, tune_bart
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import split_name
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.arrays import central
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.design.greedy import Design, Slice, design_mask
from mrisbl.scan import Measurement, Progress
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from mrisbl.tools.design.comparison import USUAL_PATTERNS, Trial, usual_mask
from mrisbl.tools.design.inputs import read_slices

RANDOM_MASKS = 4
HEIGHTS = (0.0, 0.3, -0.25)

OVERVIEW = True
PARAMETERS = [
    click.Argument(["scans"], nargs=-1, type=click.Path(path_type=Path), metavar="[SCAN]..."),
    click.Option(
        ["--axes"],
        multiple=True,
        help='Such as coil,y,x: once for all files, or once for each with "" where none is needed.',
    ),
    click.Option(["-R", "--acceleration"], default=5.0, show_default=True),
]


def run(
    quick: bool,
    progress: Progress,
    scans: tuple[Path, ...],
    axes: tuple[str, ...],
    acceleration: float,
) -> Results:
    subjects = _read(scans, axes) if scans else _simulate(128 if quick else 256)
    trials = [Trial(*full, _lines(full)) for _, full in subjects]
    first = subjects[0][1]
    cases.warm_up(first[0])
    with threadpool_limits(1):
        design, designing = measure_call(lambda: design_mask([first], _lines(first), acceleration))
        _, one = measure_call(lambda: trials[0].error_percent(design.chosen()))
    designs = {design.candidates: design}
    errors: list[Row] = []
    summary: list[Row] = []
    for number, ((name, _), trial) in enumerate(zip(subjects, trials, strict=True)):
        progress((number + 1) / (len(subjects) + 1))
        if (lines := trial.candidates) not in designs:
            designs[lines] = design_mask([_central_lines(first, lines.count)], lines, acceleration)
        masks = _masks(designs[lines])
        found = {label: trial.error_percent(mask) for label, mask in masks.items()}
        errors += [{"scan": name, "mask": m, "error_percent": e} for m, e in found.items()]
        best = min(list(found)[1:], key=found.__getitem__)
        row: Row = {
            "scan": name if number else f"{name} (designed on)",
            "lines": f"{masks['designed'][0].sum()} of {lines.count}",
            "best_usual_mask": best,
        }
        summary.append({**row, "tool": "mrisbl", **_compared(found["designed"], found[best])})
        if number and not quick:
            summary.append({**row, **_with_bart(trial, masks["designed"], masks[best])})
    others = [row["less_error_percent"] for row in summary[1:] if row["tool"] == "mrisbl"]
    ratio = designing.cpu_seconds / one.cpu_seconds
    costs: list[Row] = [
        {"job": "design", **asdict(designing)},
        {"job": "one reconstruction", **asdict(one)},
    ]
    return Results(
        {
            "less error than the best usual mask, worst other subject, %": min(others),  # type: ignore[type-var]
            "time to design, in reconstructions": ratio,
        },
        [
            Table("Every mask", errors, [Chart("scan", "error_percent", "mask")]),
            Table("Against the best usual mask", summary),
            Table("Cost", costs),
        ],
        {"bart": bart_version()},
    )


def _lines(full: Slice) -> GridCandidates:
    return GridCandidates(full[0].counts.shape[1:2])


def _central_lines(full: Slice, count: int) -> Slice:
    unit, noise = full
    kept = central(unit.counts.shape, (count, unit.counts.shape[-1]))
    return Measurement(unit.kspace[kept].copy(), unit.counts[kept].copy()), noise


def _masks(design: Design) -> dict[str, np.ndarray]:
    designed, plane = design.chosen(), design.candidates.plane
    masks = {"designed": designed}
    for name, pattern in USUAL_PATTERNS.items():
        for seed in range(RANDOM_MASKS if name == "random" else 1):
            label = f"random {seed + 1}" if name == "random" else name
            masks[label] = usual_mask(pattern, plane, designed.sum(1), design.centre, seed)
    return masks


def _compared(designed: float, usual: float) -> Row:
    return {
        "designed_error_percent": designed,
        "usual_error_percent": usual,
        "less_error_percent": 100 * (1 - designed / usual),
    }


def _with_bart(trial: Trial, *masks: np.ndarray) -> Row:
    judge = Judge(trial.reference, trial.inside)
    designed, usual = (tune_bart(trial.undersampled(mask).kspace, judge) for mask in masks)
    if designed is None or usual is None:
        return {"tool": "BART", "note": "not installed"}
    return {"tool": "BART", **_compared(designed.error_percent, usual.error_percent)}


def _simulate(size: int) -> list[tuple[str, Slice]]:
    grid, rng = (size, size), np.random.default_rng(0)
    subjects: list[tuple[str, Slice]] = []
    for height in HEIGHTS:
        kspace = acquire(phantom(grid, height=height), coil_maps(8, grid), cases.NOISE_STD, rng)
        full = Measurement(kspace, np.ones((1, *grid), np.uint16))
        subjects.append((f"phantom at {height:g}", (full, None)))
    return subjects


def _read(paths: tuple[Path, ...], axes: tuple[str, ...]) -> list[tuple[str, Slice]]:
    if len(paths) < 2:
        raise UsageError("give at least two scans: one to design on, and one to try the mask on")
    if len(axes) not in (0, 1, len(paths)):
        raise UsageError(f"give --axes once, or {len(paths)} times, not {len(axes)}")
    subjects: list[tuple[str, Slice]] = []
    for number, path in enumerate(paths):
        file, dataset = split_name(path)
        its_axes = axes[number % len(axes)] if axes else None
        scan = open_scan([file], ReadOptions(axes=its_axes or None, dataset=dataset))
        if len(scan.grid) > 2:
            raise DataError(f"{file}: is 3-D; this suite compares lines on 2-D scans")
        middle = [scan.sizes.get("slice", 1) // 2]
        (full,) = read_slices(file, scan, middle, points=False, must_be_full=True)
        subjects.append((f"{number + 1}. {file.name}", full))
        own, first = full[0].counts.shape, subjects[0][1][0].counts.shape
        if own[0] != first[0] or own[1] > first[1]:
            raise DataError(f"{file}: needs the first scan's contrasts, and no more lines than it")
    return subjects
