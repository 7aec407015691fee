"""Active learning: test error against the number of labels.

Compares information gain, uncertainty sampling and random choice in Bayesian logistic regression,
on simulated cases or on each TABLE. A table is CSV or TSV with a row for each case and the label
last, or a MATLAB or NumPy file with one matrix of features and one vector of labels.

\b
Examples:
  mrisbl benchmark active --quick
  mrisbl benchmark active wdbc.csv --budget 100 --prior laplace
"""

import itertools
from functools import partial
from pathlib import Path

import click
import numpy as np
import scipy.sparse
from scipy.special import expit

from mrisbl.benchmark.measure import measure_call
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.errors import DataError
from mrisbl.formats.tables import LabelledTable, read_table
from mrisbl.inference.active import STRATEGIES, ActiveLearner
from mrisbl.inference.potentials import Gaussian, Laplace, Potential
from mrisbl.inference.variational import Settings
from mrisbl.scan import Progress

PRIORS = {"gaussian": Gaussian(), "laplace": Laplace()}
ERROR = "test_error_percent"
CHECKPOINTS = 12
FEWEST_IN_CLASS = 2  # one for the pool and one to test on

OVERVIEW = True
PARAMETERS = [
    click.Argument(["tables"], nargs=-1, type=click.Path(path_type=Path), metavar="[TABLE]..."),
    click.Option(["--label"], help="The column or array of labels.  [default: the last column]"),
    click.Option(["--budget"], type=click.IntRange(2), help="Labels to ask for.  [default: 1000]"),
    click.Option(["--seeds"], type=click.IntRange(1), help="Splits to average.  [default: 10]"),
    click.Option(
        ["--prior"],
        type=click.Choice(list(PRIORS)),
        default="gaussian",
        show_default=True,
        help="On each weight, with a scale of 1.",
    ),
]


def run(
    quick: bool,
    progress: Progress,
    tables: tuple[Path, ...],
    label: str | None,
    budget: int | None,
    seeds: int | None,
    prior: str,
) -> Results:
    budget, seeds = budget or (100 if quick else 1000), seeds or (3 if quick else 10)
    named = _read(tables, label) or {"simulated": simulate()}
    done, total = itertools.count(1), len(named) * len(STRATEGIES) * seeds
    curves: dict[str, list[Row]] = {name: [] for name in named}
    summary: list[Row] = []
    headlines: Row = {}
    for (name, table), strategy in itertools.product(named.items(), STRATEGIES):
        runs = []
        for seed in range(seeds):
            curve = partial(learning_curve, table, strategy, PRIORS[prior], budget, seed)
            runs.append(measure_call(curve))
            progress(next(done) / total)
        errors = np.array([list(by_count.values()) for by_count, _ in runs])
        curves[name] += [
            {"strategy": strategy, "labels": count, **_average(column)}
            for count, column in zip(runs[0][0], errors.T, strict=True)
        ]
        last = curves[name][-1]
        seconds = float(np.mean([cost.cpu_seconds for _, cost in runs]))
        summary.append({"table": name, **last, "cpu_seconds": seconds})
        headlines[f"{name}, {last['labels']} labels, {strategy}: error, %"] = last[ERROR]
    chart = Chart("labels", ERROR, "strategy", log_x=True)
    plotted = [Table(name, rows, [chart]) for name, rows in curves.items()]
    return Results(headlines, [*plotted, Table("At the last label", summary)])


def _read(paths: tuple[Path, ...], label: str | None) -> dict[str, LabelledTable]:
    names_differ = len({path.name for path in paths}) == len(paths)
    tables = {path.name if names_differ else str(path): read_table(path, label) for path in paths}
    for name, table in tables.items():
        if np.unique(table.labels, return_counts=True)[1].min() < FEWEST_IN_CLASS:
            raise DataError(f"{name}: each class needs at least {FEWEST_IN_CLASS} cases")
    return tables


def simulate(cases: int = 4000, features: int = 30) -> LabelledTable:
    """Standard normal features and weights, with labels drawn from the logistic model."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((cases, features))
    positive = rng.random(cases) < expit(values @ rng.standard_normal(features))
    return LabelledTable(values, np.where(positive, 1.0, -1.0))


def learning_curve(
    table: LabelledTable, strategy: str, prior: Potential, budget: int, seed: int
) -> dict[int, float]:
    """Test error in percent by number of labels, from one random case of each class on."""
    pool, test = _split(table, np.random.default_rng(seed))
    learner = ActiveLearner(
        pool.features, prior=prior, strategy=strategy, settings=Settings(tolerance=1e-3, seed=seed)
    )
    first = np.unique(pool.labels, return_index=True)[1]
    learner.include(first, pool.labels[first])
    budget = min(budget, len(pool.labels))
    errors = {}
    for count in np.unique(np.geomspace(min(10, budget), budget, CHECKPOINTS).round()):
        while np.count_nonzero(learner.labels) < count:
            case = learner.choose()
            learner.include(case, pool.labels[case])
        errors[int(count)] = 100 * np.mean(learner.classifier.predict(test.features) != test.labels)
    return errors


def _split(table: LabelledTable, rng: np.random.Generator) -> list[LabelledTable]:
    """A shuffled pool and test set, each with half of each class, in the pool's units."""
    order = np.lexsort((rng.random(len(table.labels)), table.labels))
    halves = rng.permutation(order[::2]), rng.permutation(order[1::2])
    features = table.features
    if scipy.sparse.issparse(features):  # centring would fill it
        largest = abs(features[halves[0]]).max(axis=0).toarray().ravel()
        features = features @ scipy.sparse.diags_array(1 / np.where(largest > 0, largest, 1))
    else:
        pool = features[halves[0]]
        deviation = np.where(np.ptp(pool, axis=0) > 0, pool.std(axis=0), np.inf)
        features = (features - pool.mean(axis=0)) / deviation
    return [LabelledTable(features[half], table.labels[half]) for half in halves]


def _average(errors: np.ndarray) -> Row:
    spread = float(errors.std(ddof=1) / len(errors) ** 0.5) if len(errors) > 1 else None
    return {ERROR: float(errors.mean()), "standard_error": spread}
