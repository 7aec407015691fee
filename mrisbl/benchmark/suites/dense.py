"""Exact EM and CoFEM on a dense Gaussian matrix.

A sixteenth of the coefficients are non-zero, and the matrix has a quarter as many rows as
columns. The full size takes a minute or two.
"""

from collections.abc import Callable

from mrisbl.benchmark.results import Results
from mrisbl.benchmark.sparse_experiment import Experiment
from mrisbl.benchmark.sparse_problems import (
    ARD,
    AS_PUBLISHED,
    DEFAULT,
    EXACT_EM,
    FAST,
    dense_problem,
)

OVERVIEW = True

SIZES = (512, 1024, 2048)
FULL = Experiment(
    dense_problem,
    size=1024,
    seeds=5,
    sweep_size=512,
    growth={
        EXACT_EM: SIZES,
        ARD: SIZES,
        AS_PUBLISHED: SIZES,
        DEFAULT: SIZES,
        FAST: (*SIZES, 4096, 8192),
    },
)
QUICK = Experiment(
    dense_problem, size=512, seeds=2, sweep_size=256, growth={EXACT_EM: SIZES[:2], FAST: SIZES[:2]}
)


def run(quick: bool, progress: Callable[[float], None]) -> Results:
    return (QUICK if quick else FULL).run(progress)
