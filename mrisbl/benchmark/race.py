"""Whole processes of `mrisbl recon` and of BART, timed on a stack of slices."""

import json
import shlex
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrisbl.benchmark.bart import Bart
from mrisbl.benchmark.cases import Case, warm_up
from mrisbl.benchmark.measure import Cost, measure_command
from mrisbl.benchmark.peers import Attempt, try_bart, tune_bart
from mrisbl.benchmark.results import Row
from mrisbl.formats.result import open_result
from mrisbl.formats.writers import write_kspace, write_scan
from mrisbl.mri.settings import Settings
from mrisbl.run.store.folder import RECORD_NAME
from mrisbl.run.workers import allotted_cores
from mrisbl.scan import ENCODED_AXES, Scan

MRISBL = (sys.executable, "-P", "-m", "mrisbl")
FEWER_ITERATIONS = (10, 15, 20, 30, 45, 70, 100, 150, 200, 300, 400, 600)
ALLOWANCE = 1.02  # on BART's best error


@dataclass(frozen=True)
class Run:
    cost: Cost
    job_seconds: float  # from opening the input to the last output, as the command reports
    error_percent: float  # of the worst slice


def time_recon(
    case: Case,
    n_slices: int = 1,
    options: Sequence[object] = (),
    variables: Mapping[str, str] | None = None,
) -> Run:
    """Run the command on copies of the case's slice."""
    warm_up(case, Settings())
    unit = case.measurement
    axes = ("contrast", "coil", *ENCODED_AXES[2 - unit.kspace.ndim :])
    sizes = dict(zip(axes, unit.kspace.shape, strict=True))
    # A 3-D scan has no slices, so its copies are repetitions.
    stack = {"repetition" if "z" in axes else "slice": n_slices}
    with tempfile.TemporaryDirectory() as folder:
        kspace, maps, output = (Path(folder, name) for name in ("kspace.h5", "maps.h5", "recon"))
        write_scan(kspace, Scan("", stack | sizes, lambda index: unit))
        if unit.maps is not None:
            write_kspace(maps, unit.maps, axes[1:])
            options = [*options, "--maps", maps]
        cost = measure_command([*MRISBL, "recon", kspace, "-o", output, *options], variables)
        result = open_result(output)
        images = (result.read_unit("mean", index) for index in np.ndindex(result.stack_shape))
        seconds = json.loads((output / RECORD_NAME).read_bytes())["seconds"]
        return Run(cost, seconds, max(map(case.judge.error_percent, images)))


def fastest(runs: Iterable[Run]) -> Run:
    return min(runs, key=lambda run: run.cost.seconds)


def race(case: Case, n_slices: int, rounds: int) -> Row:
    """Each tool's best time over rounds in which they take turns."""
    unit = case.measurement
    best = tune_bart(unit.kspace, case.judge, maps=unit.maps)
    with tempfile.TemporaryDirectory() as root:
        if best:
            folders = [Path(tempfile.mkdtemp(dir=root)) for _ in range(n_slices)]
            stack = [Bart(f, unit.kspace, unit.kspace.shape[2:], unit.maps) for f in folders]
            quickest = quickest_bart(stack[0], case, best)
        runs, theirs = [], []
        for _ in range(rounds):
            runs.append(time_recon(case, n_slices))
            if best:
                theirs.append(time_bart(stack, quickest))
    ours = fastest(runs)
    row: Row = {
        "case": str(case),
        "acceleration": case.acceleration,
        "slices": n_slices,
        "seconds": ours.cost.seconds,
        "peak_mb": ours.cost.peak_mb,
        "error_percent": ours.error_percent,
    }
    if not best:
        return row | {"note": "BART is missing"}
    return row | {
        "BART_seconds": min(theirs),
        "BART_best_error_percent": best.error_percent,
        "speed_up": min(theirs) / ours.cost.seconds,
        "BART_setting": quickest.setting,
        **({"note": "our error is higher"} if ours.error_percent > best.error_percent else {}),
    }


def quickest_bart(bart: Bart, case: Case, best: Attempt) -> Attempt:
    assert best.recipe
    for iterations in FEWER_ITERATIONS:
        if iterations < best.recipe.iterations:
            attempt = try_bart(bart, case.judge, replace(best.recipe, iterations=iterations))
            if attempt.error_percent <= ALLOWANCE * best.error_percent:
                return attempt
    return best


def time_bart(stack: list[Bart], attempt: Attempt) -> float:
    """One process on each core, which is quicker than BART's own threads."""
    assert attempt.recipe
    cores = allotted_cores()
    scripts = shlex.join(bart.script(attempt.recipe) for bart in stack)
    command = f"printf '%s\\0' {scripts} | xargs -0 -n 1 -P {cores} sh -c"
    threads = {"OMP_NUM_THREADS": str(max(1, cores // len(stack))), "OPENBLAS_NUM_THREADS": "1"}
    return measure_command(["sh", "-c", command], threads).seconds
