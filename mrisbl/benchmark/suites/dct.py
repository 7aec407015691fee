"""Exact EM and CoFEM on rows of the DCT, up to 262,144 unknowns.

A sixteenth of the coefficients are non-zero, and a quarter of the rows are measured. The
comparison at 4,096 unknowns is the CoFEM authors' example. The full size takes many minutes.
"""

from mrisbl.benchmark import sparse
from mrisbl.benchmark.results import Results
from mrisbl.benchmark.sparse import ARD, AS_PUBLISHED, DEFAULT, EXACT_EM, FAST
from mrisbl.scan import Progress

OVERVIEW = True

LARGE = (2**12, 2**14, 2**16, 2**18)
FULL = sparse.Experiment(
    sparse.dct_problem,
    size=4096,
    seeds=5,
    sweep_size=4096,
    growth={
        EXACT_EM: (1024, 2048, 4096),
        ARD: (1024, 4096),
        AS_PUBLISHED: LARGE,
        DEFAULT: LARGE,
        FAST: LARGE,
    },
)
QUICK = sparse.Experiment(
    sparse.dct_problem,
    size=1024,
    seeds=2,
    sweep_size=1024,
    growth={EXACT_EM: (512, 1024), FAST: LARGE[:2]},
)


def run(quick: bool, progress: Progress) -> Results:
    return (QUICK if quick else FULL).run(progress)
