"""Error, coverage and time of each MRI method, beside BART and SigPy.

It undersamples a phantom, or one slice of INPUTS, which are fully sampled k-space with a file or
an axis for the contrasts. --mask gives the sampling instead of --pattern and --acceleration.
Scores are taken inside the object. BART and SigPy get the weight and the scale that fit the
reference best, and their time is that of one run at that weight.

\b
Examples:
  mrisbl benchmark mri --quick
  mrisbl benchmark mri full.h5 --pattern poisson --acceleration 4 --acceleration 8
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from mrisbl.benchmark import cases, peers
from mrisbl.benchmark.cases import Case, Size
from mrisbl.benchmark.results import COVERAGE, ERROR, Chart, Results, Row, Table
from mrisbl.mri.settings import Settings, make_settings
from mrisbl.scan import Progress

OVERVIEW = True
PARAMETERS = [*cases.INPUTS, cases.PATTERN, cases.ACCELERATIONS]
READ_OPTIONS = cases.READ_OPTIONS | {"mask", "maps"}

QUICK = Size(96, coils=4, contrasts=2), (4,)
FULL = Size(128, coils=8, contrasts=3), (2, 4, 6)

ALONE, DEFAULT = "each contrast alone", "default"
SETTINGS = {
    "zero-filled": Settings(method="zero-filled"),
    "SENSE": Settings(method="sense"),
    "CoFEM, published": make_settings({"preset": "paper"}),
    ALONE: Settings(independent=True),
    DEFAULT: Settings(),
}
PEERS: dict[str, Callable[..., peers.Attempt | None]] = {
    "BART, tuned": peers.tune_bart,
    "SigPy, tuned": peers.tune_sigpy,
}


def run(quick: bool, progress: Progress, **options: Any) -> Results:
    sampled = cases.chosen_cases(*(QUICK if quick else FULL), **options)
    methods = {name: partial(_ours, settings) for name, settings in SETTINGS.items()}
    methods |= {name: partial(_peer, tune) for name, tune in PEERS.items()}
    if len(sampled[0].measurement.kspace) == 1:
        del methods[ALONE]
    rows: list[Row] = []
    for case, (name, method) in itertools.product(sampled, methods.items()):
        rows.append({"acceleration": case.acceleration, "method": name, **method(case)})
        progress(len(rows) / (len(sampled) * len(methods)))
    x, series = ("acceleration", "method") if len(sampled) > 1 else ("method", None)
    charts = [
        Chart(x, y, series, log_y=y == "seconds")
        for y in (ERROR, "PSNR_db", "SSIM", COVERAGE, "seconds")
    ]
    table = Table(str(sampled[0]), rows, charts)
    reference = Table("Reference", [{"image": sampled[0].reference}])
    middle = len(sampled) // 2 * len(methods)
    versions = {"bart": peers.bart_version(), "sigpy": peers.sigpy_version()}
    return Results(_headlines(rows[middle : middle + len(methods)]), [table, reference], versions)


def _ours(settings: Settings, case: Case) -> Row:
    cases.warm_up(case.measurement, settings)
    result, times = cases.timed_reconstruction(case, settings)
    return cases.our_scores(case, result, times)


def _peer(tune: Callable[..., peers.Attempt | None], case: Case) -> Row:
    unit = case.measurement
    return cases.peer_scores(case, tune(unit.kspace, case.judge, maps=unit.maps))


def _headlines(rows: list[Row]) -> Row:
    default = next(row for row in rows if row["method"] == DEFAULT)
    return {
        "acceleration": default["acceleration"],
        **{f"error, %: {row['method']}": row.get(ERROR, "missing") for row in rows},
        f"errors in the 95% interval, %: {DEFAULT}": default[COVERAGE],
    }
