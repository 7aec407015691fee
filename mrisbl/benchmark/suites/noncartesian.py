"""Radial and spiral scans: error, coverage and time beside BART, and the operator's accuracy.

It samples a phantom's coil images, or those of one slice of INPUTS, which are fully sampled
Cartesian k-space, and adds noise. BART gets the penalty, the weight and the scale that fit the
reference best. It also gets our coil maps, since its own calibration can fail on a spiral. Its time
is that of one `pics` at the best setting, and ours includes the maps.

\b
Examples:
  mrisbl benchmark noncartesian --quick
  mrisbl benchmark noncartesian full.h5 --acceleration 6
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrisbl.benchmark import cases, peers
from mrisbl.benchmark.cases import Case, Size
from mrisbl.benchmark.results import ERROR, Chart, Results, Row, Table
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.arrays import central, spatial_axes, standard_normal
from mrisbl.linalg.fft import to_image
from mrisbl.mri.nonuniform import NonuniformFourier
from mrisbl.scan import Measurement, Progress
from mrisbl.simulate.trajectories import acquire_along, contrast_trajectories

PARAMETERS, READ_OPTIONS = [*cases.INPUTS, cases.ACCELERATIONS], cases.READ_OPTIONS

QUICK, FULL = Size(48, coils=2), Size(128, coils=8)
KINDS, ACCELERATION = ("radial", "spiral"), 6.0
CHECKED_SAMPLES = 50


def run(
    quick: bool,
    progress: Progress,
    inputs: Sequence[Path],
    slice_number: int | None,
    accelerations: Sequence[float],
    **reading: Any,
) -> Results:
    full = cases.file_case(inputs, ReadOptions(**reading), slice_number)
    full = full or cases.phantom_case(QUICK if quick else FULL, noise_std=0)
    cases.warm_up(full.measurement)
    settings = list(itertools.product(KINDS, accelerations or [ACCELERATION]))
    rows: list[Row] = []
    headlines: Row = {}
    for number, (kind, acceleration) in enumerate(settings, 1):
        case, name = _along(full, kind, acceleration), f"{kind}, {acceleration:g}×"
        result, times = cases.timed_reconstruction(case)
        best = _tuned_bart(case, result.maps)
        rows.append({"case": name, "method": "default", **cases.our_scores(case, result, times)})
        rows.append({"case": name, "method": "BART, tuned", **cases.peer_scores(case, best)})
        if best:
            ratio = best.error_percent / case.judge.error_percent(result.mean)
            headlines[f"{name}: dB better than BART"] = 20 * math.log10(ratio)
            headlines[f"{name}: times as fast"] = best.seconds / times.seconds
        progress(number / len(settings))
    headlines["operator: error against a direct sum"] = _operator_error(case.measurement)
    charts = [Chart("case", y, "method") for y in (ERROR, "seconds")]
    return Results(headlines, [Table(str(full), rows, charts)], {"bart": peers.bart_version()})


def _along(full: Case, kind: str, acceleration: float) -> Case:
    """The coil images are the truth, so the reference's own noise is part of it."""
    rng, (n_contrasts, _, *sizes) = np.random.default_rng(0), full.measurement.kspace.shape
    grid = tuple(sizes)
    paths = contrast_trajectories(kind, grid, n_contrasts, acceleration)
    images = to_image(full.measurement.kspace, spatial_axes(len(grid)))
    levels = [cases.NOISE_STD * np.percentile(image, 99) for image in full.judge.reference]
    kspace = [acquire_along(*each, rng) for each in zip(paths, images, levels, strict=True)]
    measurement = Measurement.along(paths, np.stack(kspace), grid)
    return replace(full, measurement=measurement, pattern=kind, noise_variance=0.0)


def _tuned_bart(case: Case, maps: np.ndarray | None) -> peers.Attempt | None:
    unit, grid = case.measurement, case.judge.inside.shape
    assert unit.trajectory is not None and maps is not None
    kept = maps[central(maps.shape, grid)]
    return peers.tune_bart(unit.kspace, case.judge, maps=kept, trajectory=unit.trajectory * grid)


def _operator_error(unit: Measurement) -> float:
    """Relative, on a random image, at some of the samples."""
    assert unit.trajectory is not None
    rng, grid = np.random.default_rng(0), unit.counts.shape[1:]
    points = rng.choice(unit.trajectory.reshape(-1, len(grid)), CHECKED_SAMPLES)
    image = standard_normal(rng, grid, unit.kspace)
    pixels = np.indices(grid).reshape(len(grid), -1).T - np.array(grid) // 2
    exact = [np.exp(-2j * np.pi * pixels @ k) @ image.ravel() / image.size**0.5 for k in points]
    fast = NonuniformFourier(points, np.arange(len(points)), grid, image).forward(image)
    return float(np.linalg.norm(fast - exact) / np.linalg.norm(exact))
