"""Time and peak memory of `mrisbl recon`, and a race against BART.

Times are those of whole processes, start-up included, so use a quiet machine. The race runs on
copies of one slice: of a phantom, or of INPUTS, which are fully sampled k-space. BART has its
best weight already, takes the fewest iterations that come within 2% of its best error, and runs
one process on each core. The count of FFTs uses the same cases. Without INPUTS it also times
--help and, unless --quick, a first run, two cores against one, tenfold sizes and 512×512.

\b
Examples:
  mrisbl benchmark speed --quick
  mrisbl benchmark speed full.h5 --pattern poisson --acceleration 8 --rounds 3
"""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.fft

from mrisbl.benchmark import cases, peers
from mrisbl.benchmark.cases import Case, Size
from mrisbl.benchmark.measure import MRISBL, Run, measure_call, measure_command, measure_recon
from mrisbl.benchmark.results import ERROR, Cell, Chart, Results, Row, Table
from mrisbl.run.resources import allotted_cores
from mrisbl.scan import ENCODED_AXES, Progress

OVERVIEW = True
READ_OPTIONS = cases.READ_OPTIONS | {"mask", "maps"}
PARAMETERS = [
    click.Option(
        ["--rounds"],
        type=click.IntRange(1),
        default=1,
        show_default=True,
        help="Keep the best time of so many.",
    ),
    *cases.INPUTS,
    cases.PATTERN,
    cases.ACCELERATIONS,
]

RACE, FFTS, HELP = "Race against BART", "FFTs in one solve", "Start-up"
GROWTH, SLICES, CORES = "Growth", "Growth with slices", "Two cores against one"
FIRST_RUN, PAPER = "First run, which compiles", "The CoFEM paper's size: 512×512, one coil"
CHARTS = {
    RACE: [Chart("case", "speed_up")],
    FFTS: [Chart("case", "FFT_share_percent")],
    GROWTH: [Chart("tenfold", "seconds"), Chart("tenfold", "peak_mb")],
    SLICES: [Chart("tenfold", "seconds"), Chart("tenfold", "peak_mb")],
}
FILE_ACCELERATION, PHANTOM_ACCELERATION = 4, 3
RACE_SLICES, HELP_ROUNDS = 12, 10
BYTES_PER_COVARIANCE = 4  # real and in single precision, as the CoFEM paper counts


@dataclass(frozen=True)
class Stack:
    """Copies of one slice of the phantom."""

    size: Size
    slices: int = 1

    @property
    def case(self) -> Case:
        return cases.phantom_case(self.size).undersampled("lines", PHANTOM_ACCELERATION)

    def tenfold(self, what: str) -> "Stack":
        """The matrix grows tenfold in pixels, to a side that is a multiple of 16."""
        if what == "slices":
            return replace(self, slices=10 * self.slices)
        side = 16 * round(self.size.matrix * 10**0.5 / 16)
        grown = side if what == "matrix" else 10 * getattr(self.size, what)
        return replace(self, size=replace(self.size, **{what: grown}))

    def run(self, rounds: int, *options: object) -> Run:
        return _fastest(_run_copies(self.case, self.slices, options=options) for _ in range(rounds))

    def columns(self) -> Row:
        return {**asdict(self.size), "slices": self.slices}


# Each with its pattern and acceleration.
QUICK_RACES = [(Size(112, 4), "lines", 4.0)]
RACES = [(Size(192, 8), "poisson", 8), (Size(128, 4, 3), "lines", 4), (Size(160, 1), "lines", 2.5)]
SMALL, TEN_SLICES, PAPER_SIZE = Stack(Size(160, 4)), Stack(Size(128, 4), 10), Stack(Size(512, 1))
FOR_CORES = Stack(Size(192, 8), 24), Stack(Size(256, 8, 4))


def run(quick: bool, progress: Progress, rounds: int, **options: Any) -> Results:
    if options["inputs"]:
        raced = cases.chosen_cases(SMALL.size, [FILE_ACCELERATION], **options)
    else:
        raced = []
        for size, pattern, acceleration in QUICK_RACES if quick else RACES:
            chosen: dict[str, Any] = options | {"pattern": options["pattern"] or pattern}
            raced += cases.chosen_cases(size, [acceleration], **chosen)
    parts: dict[str, Callable[[], list[Row]]] = {
        RACE: lambda: [race(case, RACE_SLICES, rounds) for case in raced],
        FFTS: lambda: [fft_share(case) for case in raced],
    }
    if not options["inputs"]:
        parts[HELP] = lambda: [_help_time()]
    if not options["inputs"] and not quick:
        parts |= {
            GROWTH: lambda: _growth(SMALL, ("matrix", "coils", "contrasts"), rounds),
            SLICES: lambda: _growth(TEN_SLICES, ("slices",), rounds),
            PAPER: lambda: _paper_case(PAPER_SIZE, rounds),
            CORES: lambda: [_two_cores(stack, rounds) for stack in FOR_CORES],
            FIRST_RUN: lambda: [_first_run(SMALL.case)],
        }
    found = {}
    for title, part in parts.items():
        found[title] = part()
        progress(len(found) / len(parts))
    tables = [Table(title, rows, CHARTS.get(title, [])) for title, rows in found.items()]
    return Results(_headlines(found), tables, {"bart": peers.bart_version()})


def race(case: Case, n_slices: int, rounds: int) -> Row:
    """Each tool's best time over rounds in which they take turns."""
    unit, runs, theirs = case.measurement, [], []
    best = peers.tune_bart(unit.kspace, case.judge, maps=unit.maps)
    with tempfile.TemporaryDirectory() as root:
        if best:
            stack = peers.bart_stack(Path(root), [unit.kspace] * n_slices, unit.maps)
            quickest = peers.quickest_bart(stack[0], case.judge, best)
        for _ in range(rounds):
            runs.append(_run_copies(case, n_slices))
            if best:
                theirs.append(peers.time_bart(stack, quickest))
    ours = _fastest(runs)
    error = _worst_error(case, ours)
    row: Row = {"case": str(case), "acceleration": case.acceleration, "slices": n_slices}
    row |= {**asdict(ours.usage), ERROR: error}
    if not best:
        return row | {"note": "BART is missing"}
    return row | {
        "BART_seconds": min(theirs),
        "BART_best_error_percent": best.error_percent,
        "speed_up": min(theirs) / ours.usage.seconds,
        "BART_setting": quickest.setting,
        **({"note": "our error is higher"} if error > best.error_percent else {}),
    }


class FftMeter:
    """A backend of `scipy.fft` that times and counts the transforms of the one behind it."""

    __ua_domain__ = "numpy.scipy.fft"
    samples, seconds = 0, 0.0

    def __ua_function__(self, transform: Callable, arguments: Any, named: Any) -> np.ndarray:
        with scipy.fft.skip_backend(self):
            result, times = measure_call(partial(transform, *arguments, **named))
        self.samples += result.size
        self.seconds += times.seconds
        return result


def fft_share(case: Case) -> Row:
    """Of the default method, calibration included. One FFT is of one coil's image, on any axes."""
    cases.warm_up(case.measurement)
    meter = FftMeter()
    with scipy.fft.set_backend(meter):
        _, times = cases.timed_reconstruction(case)
    return {
        "case": str(case),
        "FFTs": round(meter.samples / case.measurement.counts[0].size),
        "seconds": times.seconds,
        "FFT_seconds": meter.seconds,
        "FFT_share_percent": 100 * meter.seconds / times.seconds,
    }


def _run_copies(case: Case, count: int = 1, **how: Any) -> Run:
    cases.warm_up(case.measurement)
    unit = case.measurement
    grid_axes = ENCODED_AXES[2 - unit.kspace.ndim :]
    stack_axis = "repetition" if "z" in grid_axes else "slice"  # a 3-D scan has no slices
    copies = np.broadcast_to(unit.kspace, (count, *unit.kspace.shape))
    return measure_recon(copies, (stack_axis, "contrast", "coil", *grid_axes), unit.maps, **how)


def _fastest(runs: Iterable[Run]) -> Run:
    return min(runs, key=lambda run: run.usage.seconds)


def _worst_error(case: Case, run: Run) -> float:
    return max(map(case.judge.error_percent, run.mean.reshape(-1, *case.measurement.counts.shape)))


def _growth(base: Stack, what: Sequence[str], rounds: int) -> list[Row]:
    """On one core: a row for `base`, and one for each of its sizes that grows tenfold."""
    stacks = {"nothing": base, **{name: base.tenfold(name) for name in what}}
    usages = {name: stack.run(rounds, "--threads", 1).usage for name, stack in stacks.items()}
    return [
        {
            "tenfold": name,
            **stacks[name].columns(),
            **asdict(usage),
            "time_ratio": usage.seconds / usages["nothing"].seconds,
            "memory_ratio": usage.peak_mb / usages["nothing"].peak_mb,
        }
        for name, usage in usages.items()
    ]


def _two_cores(stack: Stack, rounds: int) -> Row:
    if allotted_cores() < 2:
        return {**stack.columns(), "note": "only one core is allotted"}
    one, two = (stack.run(rounds, "--threads", threads) for threads in (1, 2))
    return {
        **stack.columns(),
        "seconds_on_one": one.usage.seconds,
        "seconds_on_two": two.usage.seconds,
        "speed_up": one.usage.seconds / two.usage.seconds,
        "speed_up_after_start": one.job_seconds / two.job_seconds,
    }


def _paper_case(stack: Stack, rounds: int) -> list[Row]:
    rows: list[Row] = []
    for name, preset in {"default": "default", "CoFEM, published": "paper"}.items():
        run = stack.run(rounds, "--preset", preset)
        rows.append({"method": name, ERROR: _worst_error(stack.case, run), **asdict(run.usage)})
    needed = stack.size.matrix**4 * BYTES_PER_COVARIANCE / 1e6
    rows.append({"method": "exact EM", "peak_mb": needed, "note": "not run; its covariance's size"})
    return rows


def _help_time() -> Row:
    commands = [*MRISBL, "--help"], [sys.executable, "-c", "import click"]
    rounds = [[measure_command(c).seconds for c in commands] for _ in range(HELP_ROUNDS)]
    ours, bare = map(min, zip(*rounds, strict=True))
    return {"help_seconds": ours, "import_click_seconds": bare, "ratio": ours / bare}


def _first_run(case: Case) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        runs = [_run_copies(case, variables={"NUMBA_CACHE_DIR": cache}) for _ in range(2)]
    cold, warm = (run.usage.seconds for run in runs)
    return {"first_seconds": cold, "second_seconds": warm, "added_seconds": cold - warm}


def _headlines(found: dict[str, list[Any]]) -> Row:
    def mean(title: str, column: str) -> Cell:
        values = [row[column] for row in found[title] if column in row]
        return statistics.geometric_mean(values) if values else "missing"

    is_worse = any("note" in row and "speed_up" in row for row in found[RACE])
    headlines = {
        "times BART's speed" + ", at a higher error" * is_worse: mean(RACE, "speed_up"),
        "share of a solve in FFTs, %": mean(FFTS, "FFT_share_percent"),
    }
    if HELP in found:
        headlines["--help over importing click"] = found[HELP][0]["ratio"]
    if CORES in found:
        headlines["100 slices over 10: time"] = found[SLICES][-1]["time_ratio"]
        headlines["100 slices over 10: peak memory"] = found[SLICES][-1]["memory_ratio"]
        for name, row in zip(("a stack", "one slice"), found[CORES], strict=True):
            headlines[f"two cores over one: {name}"] = row.get("speed_up")
        headlines["seconds that a first run adds"] = found[FIRST_RUN][0]["added_seconds"]
    return headlines
