"""One experiment of the CoFEM paper: a comparison, growth with size, and two sweeps."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mrisbl.benchmark.measure import in_fresh_process, measure_call
from mrisbl.benchmark.record import package_version
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.benchmark.sparse_problems import (
    ARD,
    AS_PUBLISHED,
    EXACT_EM,
    FAST,
    METHODS,
    PAPER,
    WOODBURY,
    Maker,
    Method,
    estimate,
)

Figures = dict[str, Any]

WARM_UP_SIZE = 64
PROBE_COUNTS = (1, 2, 5, 10, 20)
STEP_COUNTS = (5, 10, 20, 40, 400)
# These take long, and WOODBURY gives exact EM's error on the other seeds.
ONE_SEED = (EXACT_EM, ARD)


@dataclass(frozen=True)
class Experiment:
    make: Maker
    size: int  # of the comparison
    seeds: int
    sweep_size: int
    growth: dict[str, Sequence[int]]  # each method's sizes

    def run(self, progress: Callable[[float], None]) -> Results:
        peer = package_version("scikit-learn")

        @cache
        def alone(name: str, size: int) -> Figures:
            return in_fresh_process(_warm_trial, self.make, METHODS[name], size)

        names = [name for name in METHODS if peer or name != ARD]
        jobs = [(name, size) for name in names for size in self.growth.get(name, ())]
        growth = []
        for name, size in jobs:
            growth.append({"method": name, "unknowns": size, **alone(name, size)})
            progress(0.8 * len(growth) / len(jobs))
        compared = {
            name: summarise([alone(name, self.size)])
            if name in ONE_SEED
            else repeat(self.make, METHODS[name], self.size, self.seeds)
            for name in names
        }
        comparison = [
            {"method": name, **compared.get(name, {"note": "missing"})} for name in METHODS
        ]
        progress(0.9)
        sweeps = self._sweeps()
        progress(1.0)
        columns = ("error_percent", "seconds", "peak_mb")
        charts = [Chart("unknowns", y, "method", True, y != "error_percent") for y in columns]
        bars = [Chart("method", "seconds", log_y=True)]
        tables = [
            Table(f"Comparison at {self.size} unknowns", comparison, bars),
            Table("Growth", growth, charts),
            Table("Fitted growth exponents", exponents(growth)),
            *sweeps,
        ]
        return Results(self._headlines(compared), tables, {"scikit-learn": peer})

    def _sweeps(self) -> list[Table]:
        def figures(**changes: Any) -> Figures:
            return repeat(
                self.make, partial(estimate, replace(PAPER, **changes)), self.sweep_size, 1
            )

        probes = [{"probes": count, **figures(probes=count)} for count in PROBE_COUNTS]
        steps = [
            {"cg_steps": limits.steps, **figures(mean_limits=limits, probe_limits=limits)}
            for limits in (replace(PAPER.mean_limits, steps=count) for count in STEP_COUNTS)
        ]
        return [
            Table(
                f"{AS_PUBLISHED}, {self.sweep_size} unknowns: {title}",
                rows,
                [Chart(x, "error_percent", None, True, True)],
            )
            for title, x, rows in (
                ("probes", "probes", probes),
                ("most CG steps", "cg_steps", steps),
            )
        ]

    def _headlines(self, compared: dict[str, Figures]) -> Row:
        errors = {EXACT_EM: WOODBURY, AS_PUBLISHED: AS_PUBLISHED, FAST: FAST}
        return {
            "unknowns": self.size,
            **{
                f"error, %: {label}": compared[name]["error_percent"]
                for label, name in errors.items()
            },
            **{
                f"speed-up of fast over {name}": compared[name]["seconds"]
                / compared[FAST]["seconds"]
                for name in (EXACT_EM, AS_PUBLISHED)
            },
        }


def repeat(make: Maker, method: Method, size: int, seeds: int) -> Figures:
    return summarise([_trial(make, method, size, seed) for seed in range(seeds)])


def summarise(trials: list[Figures]) -> Figures:
    keys = ("error_percent", "seconds", "cpu_seconds")
    return {"seeds": len(trials), **{key: float(np.mean([t[key] for t in trials])) for key in keys}}


def exponents(growth: list[Figures]) -> list[Row]:
    """Slopes of straight lines through the logarithms, beside that of D log D."""
    rows: list[Row] = []
    for name in dict.fromkeys(row["method"] for row in growth):
        sizes, seconds, memory = np.transpose(
            [(r["unknowns"], r["cpu_seconds"], r["peak_mb"]) for r in growth if r["method"] == name]
        )
        if len(sizes) > 1:
            curves = {"cpu_time": seconds, "D_log_D": sizes * np.log(sizes), "memory": memory}
            slopes = {key: _slope(sizes, curve) for key, curve in curves.items()}
            rows.append({"method": name, "from": int(sizes[0]), "to": int(sizes[-1]), **slopes})
    return rows


def _slope(x: np.ndarray, y: np.ndarray) -> float | None:
    """None if a small problem did not raise the peak of memory at all."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0]) if y.all() else None


def _trial(make: Maker, method: Method, size: int, seed: int) -> Figures:
    problem = make(size, seed)
    mean, cost = measure_call(partial(method, problem))
    return {"error_percent": problem.error_percent(mean), **asdict(cost)}


def _warm_trial(make: Maker, method: Method, size: int) -> Figures:
    """A tiny problem first, so that loading libraries counts as neither time nor memory."""
    _trial(make, method, WARM_UP_SIZE, 0)
    return _trial(make, method, size, 0)
