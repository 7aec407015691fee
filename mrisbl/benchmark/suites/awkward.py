"""Large coil arrays, a head that folds over, few calibration lines and many echoes.

The data are simulated. INPUTS, which are fully sampled k-space of a head that is larger than the
field of view, take the folded phantom's place, and only that part runs. BART has two sets of maps
and the weight that best fits the reference, the coils' root sum of squares. Times are CPU seconds.

\b
Examples:
  mrisbl benchmark awkward --quick
  mrisbl benchmark awkward brain_alias_8ch.mat --axes x,y,coil
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from mrisbl.benchmark import peers
from mrisbl.benchmark.awkward_cases import echo_case, folded_case, regular
from mrisbl.benchmark.cases import (
    CASE_PARAMETERS,
    CASE_READ_OPTIONS,
    Case,
    Size,
    file_case,
    phantom_case,
    reconstruct,
    warm_up,
)
from mrisbl.benchmark.measure import measure_call
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.errors import DataError
from mrisbl.formats.options import ReadOptions
from mrisbl.mri.settings import Settings
from mrisbl.mri.zero_filled import zero_filled
from mrisbl.simulate.masks import USUAL_CALIBRATION

FIXED = ("pattern", "accelerations")
READ_OPTIONS = CASE_READ_OPTIONS - {"mask", "maps"}
PARAMETERS = [parameter for parameter in CASE_PARAMETERS if parameter.name not in FIXED]

ARRAYS, FOLDED, CENTRE, ECHOES = "Large arrays", "Folded head", "Few central lines", "Many echoes"
QUICK_MATRIX, FULL_MATRIX = 64, 160
COILS, ECHO_COUNTS, CENTRAL_LINES = (8, 32, 128), (4, 16), (24, 8, 6, 4, 0)
ACCELERATION = 4
DEFAULT = Settings()
ERROR, SECONDS = "error_percent", "cpu_seconds"
CHARTS = {
    FOLDED: [Chart("method", ERROR)],
    ARRAYS: [Chart("coils", SECONDS, "compression", log_x=True)],
    CENTRE: [Chart("central_lines", ERROR)],
    ECHOES: [Chart("echoes", y, "method") for y in (ERROR, SECONDS)],
}


def run(
    quick: bool,
    progress: Callable[[float], None],
    inputs: Sequence[Path],
    slice_number: int | None,
    **reading: Any,
) -> Results:
    size = Size(QUICK_MATRIX if quick else FULL_MATRIX, coils=8)
    if case := file_case(inputs, ReadOptions(**reading), slice_number):
        # One weight for each coil and pixel cannot combine tissue that overlaps.
        judge = peers.Judge(case.judge.cropped(zero_filled(case.measurement)))
        parts = {FOLDED: partial(_folded, replace(case, judge=judge))}
    else:
        parts = {
            FOLDED: partial(_folded, folded_case(size)),
            ARRAYS: partial(_arrays, size),
            CENTRE: partial(_centre, phantom_case(size)),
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
    rows: list[Row] = [
        {"method": "default", **_scores(case)},
        {"method": "one set of maps", **_scores(case, Settings(map_sets=1))},
        {"method": "BART, tuned", "note": "missing"},
    ]
    if best := peers.tune_bart(case.measurement.kspace, case.judge, ("-m2", "-m2 -c0")):
        rows[-1] |= {ERROR: best.error_percent, "note": best.setting}
    return rows, {f"folded, error, %: {row['method']}": row.get(ERROR, "missing") for row in rows}


def _arrays(size: Size) -> tuple[list[Row], Row]:
    cases = [
        phantom_case(replace(size, coils=n)).undersampled("lines", ACCELERATION) for n in COILS
    ]
    few, many, most = map(_scores, cases)
    with patch("mrisbl.mri.virtual_coils.FEWEST_COILS", COILS[1]):
        whole = _scores(cases[1])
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
    for lines in CENTRAL_LINES:
        try:
            rows.append({"central_lines": lines, **_scores(regular(full, 3, lines))})
        except DataError:
            rows.append({"central_lines": lines, "note": "refused"})
    return rows, {}


def _echoes(size: Size) -> tuple[list[Row], Row]:
    cases = [
        echo_case(replace(size, contrasts=n)).undersampled("lines", ACCELERATION)
        for n in ECHO_COUNTS
    ]
    joint = [_scores(case) for case in cases]
    alone = [_scores(case, Settings(independent=True)) for case in cases]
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


def _scores(case: Case, settings: Settings = DEFAULT) -> dict[str, Any]:
    warm_up(case, settings)
    result, cost = measure_call(partial(reconstruct, case, settings, threads=1))
    return {
        ERROR: case.judge.error_percent(result.mean),
        SECONDS: cost.cpu_seconds,
        "mixtures": result.diagnostics.coils_used,
        "map_sets": result.diagnostics.map_sets,
    }
