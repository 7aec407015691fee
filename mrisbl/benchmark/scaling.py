"""Time and peak memory of whole processes, against the size of the job and the cores."""

import sys
import tempfile
from dataclasses import asdict, dataclass, replace

from mrisbl.benchmark.cases import Case, Size, phantom_case
from mrisbl.benchmark.measure import measure_command
from mrisbl.benchmark.race import MRISBL, Run, fastest, time_recon
from mrisbl.benchmark.results import Row
from mrisbl.run.workers import allotted_cores

ACCELERATION = 3
HELP_ROUNDS = 10
BYTES_PER_COVARIANCE = 4  # real and in single precision, as the CoFEM paper counts


@dataclass(frozen=True)
class Stack:
    size: Size
    slices: int = 1

    @property
    def case(self) -> Case:
        return phantom_case(self.size).undersampled("lines", ACCELERATION)

    def tenfold(self, what: str) -> "Stack":
        """The matrix grows tenfold in pixels, to a side that is a multiple of 16."""
        if what == "slices":
            return replace(self, slices=10 * self.slices)
        side = 16 * round(self.size.matrix * 10**0.5 / 16)
        grown = side if what == "matrix" else 10 * getattr(self.size, what)
        return replace(self, size=replace(self.size, **{what: grown}))

    def run(self, rounds: int, *options: object) -> Run:
        return fastest(time_recon(self.case, self.slices, options) for _ in range(rounds))

    def columns(self) -> Row:
        return {**asdict(self.size), "slices": self.slices}


def growth(base: Stack, what: tuple[str, ...], rounds: int) -> list[Row]:
    """A row for `base`, and one for each of its sizes that grows tenfold.

    On one thread, so that one process holds all the memory.
    """
    stacks = {"nothing": base, **{name: base.tenfold(name) for name in what}}
    costs = {name: stack.run(rounds, "--threads", 1).cost for name, stack in stacks.items()}
    return [
        {
            "tenfold": name,
            **stacks[name].columns(),
            **asdict(cost),
            "time_ratio": cost.seconds / costs["nothing"].seconds,
            "memory_ratio": cost.peak_mb / costs["nothing"].peak_mb,
        }
        for name, cost in costs.items()
    ]


def two_cores(stack: Stack, rounds: int) -> Row:
    if allotted_cores() < 2:
        return {**stack.columns(), "note": "only one core is allotted"}
    one, two = (stack.run(rounds, "--threads", threads) for threads in (1, 2))
    return {
        **stack.columns(),
        "seconds_on_one": one.cost.seconds,
        "seconds_on_two": two.cost.seconds,
        "speed_up": one.cost.seconds / two.cost.seconds,
        "speed_up_after_start": one.job_seconds / two.job_seconds,
    }


def paper_case(size: Size, rounds: int) -> list[Row]:
    rows: list[Row] = []
    for name, preset in {"default": "default", "CoFEM, published": "paper"}.items():
        run = Stack(size).run(rounds, "--preset", preset)
        rows.append({"method": name, "error_percent": run.error_percent, **asdict(run.cost)})
    needed = size.matrix**4 * BYTES_PER_COVARIANCE / 1e6
    return [
        *rows,
        {"method": "exact EM", "peak_mb": needed, "note": "not run; the size of its covariance"},
    ]


def help_time() -> Row:
    commands = [*MRISBL, "--help"], [sys.executable, "-c", "import click"]
    rounds = [[measure_command(c).seconds for c in commands] for _ in range(HELP_ROUNDS)]
    ours, bare = map(min, zip(*rounds, strict=True))
    return {"help_seconds": ours, "import_click_seconds": bare, "ratio": ours / bare}


def first_run(size: Size) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            time_recon(Stack(size).case, variables={"NUMBA_CACHE_DIR": cache}).cost.seconds
            for _ in range(2)
        )
    return {"first_seconds": cold, "second_seconds": warm, "added_seconds": cold - warm}
