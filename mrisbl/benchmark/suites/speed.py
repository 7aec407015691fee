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
from collections.abc import Callable
from typing import Any

import click

from mrisbl.benchmark import scaling
from mrisbl.benchmark.cases import CASE_PARAMETERS, CASE_READ_OPTIONS, Case, Size, chosen_cases
from mrisbl.benchmark.fft_share import fft_share
from mrisbl.benchmark.peers import bart_version
from mrisbl.benchmark.race import race
from mrisbl.benchmark.results import Cell, Chart, Results, Row, Table
from mrisbl.benchmark.scaling import Stack

OVERVIEW = True
READ_OPTIONS = CASE_READ_OPTIONS
PARAMETERS = [
    click.Option(
        ["--rounds"],
        type=click.IntRange(1),
        default=1,
        show_default=True,
        help="Keep the best time of so many.",
    ),
    *CASE_PARAMETERS,
]

RACE, FFTS, HELP = "Race against BART", "FFTs in one solve", "Start-up"
GROWTH, SLICES, CORES = "Growth", "Growth with slices", "Two cores against one"
FIRST_RUN, PAPER = "First run, which compiles", "The CoFEM paper's size: 512×512, one coil"
CHARTS = {
    RACE: [Chart("case", "speed_up")],
    FFTS: [Chart("case", "FFT_share_percent")],
    **{
        title: [Chart("tenfold", "seconds"), Chart("tenfold", "peak_mb")]
        for title in (GROWTH, SLICES)
    },
}
FILE_ACCELERATION = 4
RACE_SLICES = 12
Races = list[tuple[Size, str, float]]  # with the pattern and the acceleration
QUICK_RACES: Races = [(Size(112, 4), "lines", 4)]
RACES: Races = [
    (Size(192, 8), "poisson", 8),
    (Size(128, 4, 3), "lines", 4),
    (Size(160, 1), "lines", 2.5),
]
SMALL = Size(160, 4)
TEN_SLICES = Stack(Size(128, 4), 10)
FOR_CORES = Stack(Size(192, 8), 24), Stack(Size(256, 8, 4))
PAPER_SIZE = Size(512, 1)


def run(quick: bool, progress: Callable[[float], None], rounds: int, **options: Any) -> Results:
    cases = _cases(QUICK_RACES if quick else RACES, options)
    parts: dict[str, Callable[[], list[Row]]] = {
        RACE: lambda: [race(case, RACE_SLICES, rounds) for case in cases],
        FFTS: lambda: [fft_share(case) for case in cases],
    }
    if not options["inputs"]:
        parts[HELP] = lambda: [scaling.help_time()]
    if not options["inputs"] and not quick:
        parts |= {
            GROWTH: lambda: scaling.growth(Stack(SMALL), ("matrix", "coils", "contrasts"), rounds),
            SLICES: lambda: scaling.growth(TEN_SLICES, ("slices",), rounds),
            PAPER: lambda: scaling.paper_case(PAPER_SIZE, rounds),
            CORES: lambda: [scaling.two_cores(stack, rounds) for stack in FOR_CORES],
            FIRST_RUN: lambda: [scaling.first_run(SMALL)],
        }
    found = {}
    for title, part in parts.items():
        found[title] = part()
        progress(len(found) / len(parts))
    tables = [Table(title, rows, CHARTS.get(title, [])) for title, rows in found.items()]
    return Results(_headlines(found), tables, {"bart": bart_version()})


def _cases(races: Races, options: dict[str, Any]) -> list[Case]:
    if options["inputs"]:
        return chosen_cases(SMALL, [FILE_ACCELERATION], **options)
    cases = []
    for size, pattern, acceleration in races:
        chosen: dict[str, Any] = options | {"pattern": options["pattern"] or pattern}
        cases += chosen_cases(size, [acceleration], **chosen)
    return cases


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
