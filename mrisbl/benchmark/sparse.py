"""The CoFEM paper's problems and methods, and its experiment: a comparison, growth and sweeps."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.linalg

from mrisbl import sbl
from mrisbl.benchmark.measure import allocated_mb, measure_call
from mrisbl.benchmark.record import package_version
from mrisbl.benchmark.results import ERROR, Chart, Results, Row, Table, column_label
from mrisbl.scan import Progress

NOISE_STD = 0.01
PAPER = replace(sbl.PUBLISHED, first_precision=1.0)
KERNELS = {
    "exponential decay": np.exp(-np.arange(100) / 25),
    "Gaussian blur": np.exp(-0.5 * (np.arange(-10, 11) / 2.5) ** 2),
}


@dataclass(frozen=True)
class Problem:
    operator: sbl.Operator
    data: np.ndarray
    truth: np.ndarray

    def error_percent(self, estimate: np.ndarray) -> float:
        return float(100 * np.linalg.norm(estimate - self.truth) / np.linalg.norm(self.truth))

    def matrix(self) -> np.ndarray:
        return self.operator.adjoint(np.eye(len(self.data)))


Maker = Callable[[int, int], Problem]  # from the number of unknowns and a seed
Method = Callable[[Problem], np.ndarray]


def dct_problem(size: int, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    rows = sbl.Undersampling(rng.permutation(size) < size // 4)
    return _measure(rows @ sbl.Dct((size,)), _spikes(size, rng), rng)


def dense_problem(size: int, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    matrix = rng.normal(scale=(size // 4) ** -0.5, size=(size // 4, size))
    return _measure(sbl.Matrix(matrix), _spikes(size, rng), rng)


def spike_train(kernel: np.ndarray, size: int, seed: int) -> Problem:
    """Non-negative spikes, convolved with `kernel`."""
    rng = np.random.default_rng(seed)
    return _measure(sbl.Convolution((size,), kernel), abs(_spikes(size, rng)), rng)


def _spikes(size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(size) * (rng.permutation(size) < size // 16)


def _measure(operator: sbl.Operator, truth: np.ndarray, rng: np.random.Generator) -> Problem:
    noise = NOISE_STD * rng.standard_normal(operator.output_shape)
    return Problem(operator, operator.forward(truth) + noise, truth)


def estimate(settings: sbl.Settings, problem: Problem, nonnegative: bool = False) -> np.ndarray:
    operator, data = problem.operator, problem.data
    result = sbl.solve(
        operator, data, noise_std=NOISE_STD, nonnegative=nonnegative, settings=settings
    )
    return result.mean


def exact_em_in_data_space(problem: Problem) -> np.ndarray:
    """The iterates of exact EM by Woodbury's identity, which factorises only an N×N matrix."""
    matrix, prior_variance = problem.matrix(), np.ones_like(problem.truth)
    for _ in range(PAPER.iterations):
        scaled = matrix * np.sqrt(prior_variance)
        evidence = scaled @ scaled.T + NOISE_STD**2 * np.eye(len(matrix))
        factor = scipy.linalg.cholesky(evidence, lower=True)
        whiten = partial(scipy.linalg.solve_triangular, factor, lower=True, check_finite=False)
        gain = whiten(scaled)
        mean = np.sqrt(prior_variance) * (whiten(problem.data) @ gain)
        prior_variance = mean**2 + prior_variance * (1 - np.einsum("ij,ij->j", gain, gain))
    return mean


def ard_regression(problem: Problem) -> np.ndarray:
    """With its defaults. It always learns the noise level."""
    from sklearn.linear_model import ARDRegression

    return ARDRegression(fit_intercept=False).fit(problem.matrix(), problem.data).coef_


EXACT_EM, WOODBURY, ARD = "exact EM", "exact EM, N×N form", "ARDRegression"
AS_PUBLISHED, DEFAULT, FAST = "CoFEM, published", "CoFEM, default", "CoFEM, fast"
METHODS: dict[str, Method] = {
    EXACT_EM: partial(estimate, replace(sbl.EXACT, first_precision=PAPER.first_precision)),
    WOODBURY: exact_em_in_data_space,
    ARD: ard_regression,
    AS_PUBLISHED: partial(estimate, PAPER),
    DEFAULT: partial(estimate, sbl.DEFAULT),
    FAST: partial(estimate, sbl.FAST),
}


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

    def run(self, progress: Progress) -> Results:
        peer = package_version("scikit-learn")

        @cache
        def timed(name: str, size: int, seeds: int) -> Figures:
            return repeat(self.make, METHODS[name], size, seeds)

        names = [name for name in METHODS if peer or name != ARD]
        for name in names:  # loads their libraries
            timed(name, WARM_UP_SIZE, 1)
        jobs = [(name, size) for name in names for size in self.growth.get(name, ())]
        growth = []
        for name, size in jobs:
            peak = allocated_mb(partial(METHODS[name], self.make(size, 0)))
            growth.append(
                {"method": name, "unknowns": size, **timed(name, size, 1), "peak_mb": peak}
            )
            progress(0.8 * len(growth) / len(jobs))
        compared = {n: timed(n, self.size, 1 if n in ONE_SEED else self.seeds) for n in names}
        comparison = [
            {"method": name, **compared.get(name, {"note": "missing"})} for name in METHODS
        ]
        progress(0.9)
        sweeps = [
            self._sweep("probes", {n: replace(PAPER, probes=n) for n in PROBE_COUNTS}),
            self._sweep("most_cg_steps", {n: _with_cg_steps(n) for n in STEP_COUNTS}),
        ]
        progress(1.0)
        columns = (ERROR, "seconds", "peak_mb")
        charts = [Chart("unknowns", y, "method", True, y != ERROR) for y in columns]
        bars = [Chart("method", "seconds", log_y=True)]
        tables = [
            Table(f"Comparison at {self.size} unknowns", comparison, bars),
            Table("Growth", growth, charts),
            Table("Fitted growth exponents", exponents(growth)),
            *sweeps,
        ]
        return Results(self._headlines(compared), tables, {"scikit-learn": peer})

    def _sweep(self, column: str, settings: dict[int, sbl.Settings]) -> Table:
        rows: list[Row] = [
            {column: count, **repeat(self.make, partial(estimate, each), self.sweep_size, 1)}
            for count, each in settings.items()
        ]
        title = f"{AS_PUBLISHED}, {self.sweep_size} unknowns: {column_label(column)}"
        return Table(title, rows, [Chart(column, ERROR, log_x=True, log_y=True)])

    def _headlines(self, compared: dict[str, Figures]) -> Row:
        headlines: Row = {"unknowns": self.size, f"error, %: {EXACT_EM}": compared[WOODBURY][ERROR]}
        for name in (AS_PUBLISHED, FAST):
            headlines[f"error, %: {name}"] = compared[name][ERROR]
        for name in (EXACT_EM, AS_PUBLISHED):
            ratio = compared[name]["seconds"] / compared[FAST]["seconds"]
            headlines[f"speed-up of fast over {name}"] = ratio
        return headlines


def repeat(make: Maker, method: Method, size: int, seeds: int) -> Figures:
    """The mean error and times over so many seeds."""
    trials = []
    for seed in range(seeds):
        problem = make(size, seed)
        mean, times = measure_call(partial(method, problem))
        trials.append({ERROR: problem.error_percent(mean), **asdict(times)})
    return {"seeds": seeds, **{key: float(np.mean([t[key] for t in trials])) for key in trials[0]}}


def _with_cg_steps(steps: int) -> sbl.Settings:
    limits = replace(PAPER.mean_limits, steps=steps)
    return replace(PAPER, mean_limits=limits, probe_limits=limits)


def exponents(growth: list[Figures]) -> list[Row]:
    """Slopes of straight lines through the logarithms, beside that of D log D."""
    rows: list[Row] = []
    for name in dict.fromkeys(row["method"] for row in growth):
        sizes, seconds, memory = np.transpose(
            [(r["unknowns"], r["cpu_seconds"], r["peak_mb"]) for r in growth if r["method"] == name]
        )
        if len(sizes) > 1:
            curves = {"cpu_time": seconds, "D_log_D": sizes * np.log(sizes), "memory": memory}
            slopes = {k: np.polyfit(np.log(sizes), np.log(y), 1)[0] for k, y in curves.items()}
            rows.append({"method": name, "from": int(sizes[0]), "to": int(sizes[-1]), **slopes})
    return rows
