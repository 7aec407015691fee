"""Large coil arrays, a head that folds over, few calibration lines and many echoes.

The data are simulated. INPUTS, which are fully sampled k-space of a head that is larger than the
field of view, take the folded phantom's place, and only that part runs. BART has two sets of maps
and the weight that best fits the reference, the coils' root sum of squares. Times are CPU seconds.

\b
Examples:
  mrisbl benchmark awkward --quick
  mrisbl benchmark awkward brain_alias_8ch.mat --axes x,y,coil
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from mrisbl.benchmark import cases, peers
from mrisbl.benchmark.cases import Case, Size
from mrisbl.benchmark.results import ERROR, Chart, Results, Row, Table
from mrisbl.errors import DataError
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.arrays import central
from mrisbl.mri.settings import Settings
from mrisbl.mri.zero_filled import zero_filled
from mrisbl.scan import Progress
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import USUAL_CALIBRATION
from mrisbl.simulate.phantom import TISSUES, axis_positions, phantom, smooth_field, tissue_layers

PARAMETERS, READ_OPTIONS = cases.INPUTS, cases.READ_OPTIONS

ARRAYS, FOLDED, CENTRE, ECHOES = (
    "Large arrays",
    "Folded head",
    "Few calibration (ACS) lines",
    "Many echoes",
)
QUICK_MATRIX, FULL_MATRIX = 64, 160
COILS, ECHO_COUNTS, ACS_LINES = (8, 32, 128), (4, 16), (24, 8, 6, 4, 0)
ACCELERATION = 4
SECONDS = "cpu_seconds"
CHARTS = {
    FOLDED: [Chart("method", ERROR)],
    ARRAYS: [Chart("coils", SECONDS, "compression", log_x=True)],
    CENTRE: [Chart("ACS_lines", ERROR)],
    ECHOES: [Chart("echoes", y, "method") for y in (ERROR, SECONDS)],
}
OVERHANG = 0.2  # of the field of view, at each end
ECHO_SPACING = 8  # milliseconds
OFF_RESONANCE = 0.02  # radians for each millisecond, typically


def run(
    quick: bool,
    progress: Progress,
    inputs: Sequence[Path],
    slice_number: int | None,
    **reading: Any,
) -> Results:
    size = Size(QUICK_MATRIX if quick else FULL_MATRIX, coils=8)
    if case := cases.file_case(inputs, ReadOptions(**reading), slice_number):
        # One weight for each coil and pixel cannot combine tissue that overlaps.
        judge = peers.Judge(case.judge.cropped(zero_filled(case.measurement)))
        parts = {FOLDED: partial(_folded, replace(case, judge=judge))}
    else:
        parts = {
            FOLDED: partial(_folded, folded_case(size)),
            ARRAYS: partial(_arrays, size),
            CENTRE: partial(_centre, cases.phantom_case(size)),
            ECHOES: partial(_echoes, size),
        }
    tables: list[Table] = []
    headlines: Row = {}
    for title, part in parts.items():
        rows, summary = part()
        tables.append(Table(title, rows, CHARTS[title]))
        headlines |= summary
        progress(len(tables) / len(parts))
    return Results(headlines, tables, {"bart": peers.bart_version()})


def _folded(full: Case) -> tuple[list[Row], Row]:
    case = regular(full, 2, USUAL_CALIBRATION)
    best = peers.tune_bart(case.measurement.kspace, case.judge, ("-m2", "-m2 -c0"))
    rows: list[Row] = [
        {"method": "default", **_scores(case)},
        {"method": "one set of maps", **_scores(case, Settings(map_sets=1))},
        {"method": "BART, tuned", "note": "missing"},
    ]
    if best:
        rows[-1] |= {ERROR: best.error_percent, "note": best.setting}
    return rows, {f"folded, error, %: {row['method']}": row.get(ERROR, "missing") for row in rows}


def _arrays(size: Size) -> tuple[list[Row], Row]:
    scans = [
        cases.phantom_case(replace(size, coils=n)).undersampled("lines", ACCELERATION)
        for n in COILS
    ]
    few, many, most = map(_scores, scans)
    with patch("mrisbl.mri.virtual_coils.FEWEST_COILS", COILS[1]):
        whole = _scores(scans[1])
    rows: list[Row] = [
        {"coils": n, "compression": "on", **row}
        for n, row in zip(COILS, (few, many, most), strict=True)
    ]
    return [*rows, {"coils": COILS[1], "compression": "off", **whole}], {
        f"time, {COILS[1]} coils over {COILS[0]}": many[SECONDS] / few[SECONDS],
        "error added by compression, %": 100 * (many[ERROR] / whole[ERROR] - 1),
    }


def _centre(full: Case) -> tuple[list[Row], Row]:
    rows: list[Row] = []
    for lines in ACS_LINES:
        try:
            rows.append({"ACS_lines": lines, **_scores(regular(full, 3, lines))})
        except DataError:
            rows.append({"ACS_lines": lines, "note": "refused"})
    return rows, {}


def _echoes(size: Size) -> tuple[list[Row], Row]:
    scans = [
        echo_case(replace(size, contrasts=n)).undersampled("lines", ACCELERATION)
        for n in ECHO_COUNTS
    ]
    joint = [_scores(case) for case in scans]
    alone = [_scores(case, Settings(independent=True)) for case in scans]
    rows: list[Row] = [
        {"echoes": n, "method": method, **row}
        for method, scores in (("joint", joint), ("each echo alone", alone))
        for n, row in zip(ECHO_COUNTS, scores, strict=True)
    ]
    few, many = ECHO_COUNTS
    return rows, {
        f"time, {many} echoes over {few}": joint[1][SECONDS] / joint[0][SECONDS],
        f"joint over alone, {many} echoes, dB": 20 * np.log10(alone[1][ERROR] / joint[1][ERROR]),
    }


def _scores(case: Case, settings: Settings = cases.DEFAULT) -> dict[str, Any]:
    cases.warm_up(case.measurement, settings)
    result, times = cases.timed_reconstruction(case, settings)
    return {
        ERROR: case.judge.error_percent(result.mean),
        SECONDS: times.cpu_seconds,
        "virtual_coils": result.diagnostics.coils_used,
        "map_sets": result.diagnostics.map_sets,
        **cases.failure_note(result),
    }


def folded_case(size: Size) -> Case:
    """The phantom overhangs both ends of y. The reference is the coils' root sum of squares."""
    n, extra = size.matrix, round(OVERHANG * size.matrix)
    tall = (n + 2 * extra, n)
    seen = phantom(tall) * coil_maps(size.coils, tall)
    folded = np.zeros((size.coils, n, n), np.complex64)
    np.add.at(folded.swapaxes(0, 1), (np.arange(tall[0]) - extra) % n, seen.swapaxes(0, 1))
    reference = np.linalg.norm(folded, axis=0)[None]
    return cases.simulated_case(np.ones_like(reference), folded, reference)


def echo_case(size: Size) -> Case:
    """Each tissue decays at its own rate, and a smooth field turns the phase from echo to echo."""
    grid = (size.matrix, size.matrix)
    axes = [np.zeros(1, np.float32), *axis_positions(grid)]
    times = ECHO_SPACING * np.arange(1, size.contrasts + 1)[:, None, None]
    images = np.zeros((size.contrasts, *grid))
    for tissue, fraction in tissue_layers(axes):
        density, _, t2 = TISSUES[tissue]
        images += fraction * (density * np.exp(-times / t2) - images)
    texture, field = (smooth_field(axes, detail, seed=detail) for detail in (40, 1))
    truth = images * (1 + 0.025 * texture) * np.exp(1j * OFF_RESONANCE * times * field)
    return cases.simulated_case(truth, coil_maps(size.coils, grid), abs(truth))


def regular(full: Case, step: int, acs_lines: int) -> Case:
    """Every `step`th line along y, and a calibration (ACS) region."""
    whole = full.measurement
    n_lines = whole.counts.shape[-2]
    lines = (np.arange(n_lines) - n_lines // 2) % step == 0
    lines[central(lines.shape, (min(acs_lines, n_lines),))] = True
    mask = np.broadcast_to(lines[:, None], whole.counts.shape)
    return replace(full, measurement=whole.masked(mask))
