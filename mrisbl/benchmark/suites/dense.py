"""Exact EM and CoFEM on a dense Gaussian matrix.

A sixteenth of the coefficients are non-zero, and the matrix has a quarter as many rows as
columns. The full size takes a few minutes.
"""

from mrisbl.benchmark import sparse
from mrisbl.benchmark.results import Results
from mrisbl.benchmark.sparse import ARD, AS_PUBLISHED, DEFAULT, EXACT_EM, FAST
from mrisbl.scan import Progress

OVERVIEW = True

SIZES = (512, 1024, 2048)
FULL = sparse.Experiment(
    sparse.dense_problem,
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
QUICK = sparse.Experiment(
    sparse.dense_problem,
    size=512,
    seeds=2,
    sweep_size=256,
    growth={EXACT_EM: SIZES[:2], FAST: SIZES[:2]},
)


def run(quick: bool, progress: Progress) -> Results:
    return (QUICK if quick else FULL).run(progress)
