"""Non-negative spikes from their convolution, with and without the constraint.

Neighbouring columns of a convolution are nearly parallel, which is the hard case for CoFEM.
"""

from functools import partial
from itertools import product

from mrisbl import sbl
from mrisbl.benchmark import sparse
from mrisbl.benchmark.results import ERROR, Chart, Results, Row, Table
from mrisbl.benchmark.sparse import AS_PUBLISHED, DEFAULT, EXACT_EM, FAST
from mrisbl.scan import Progress

SETTINGS = {EXACT_EM: sbl.EXACT, AS_PUBLISHED: sbl.PUBLISHED, DEFAULT: sbl.DEFAULT, FAST: sbl.FAST}
SIGNS = {"any": False, "non-negative": True}


def run(quick: bool, progress: Progress) -> Results:
    size, seeds = (64, 1) if quick else (256, 5)
    tables, headlines = [], {}
    for title, kernel in sparse.KERNELS.items():
        rows: list[Row] = []
        for name, sign in product(SETTINGS, SIGNS):
            method = partial(sparse.estimate, SETTINGS[name], nonnegative=SIGNS[sign])
            figures = sparse.repeat(partial(sparse.spike_train, kernel), method, size, seeds)
            rows.append({"method": name, "sign": sign, **figures})
            if name == DEFAULT:
                headlines[f"error, %: {title}, {sign} sign"] = figures[ERROR]
        chart = Chart("method", ERROR, "sign")
        tables.append(Table(f"Spikes under {title}, {size} unknowns", rows, [chart]))
        progress(len(tables) / len(sparse.KERNELS))
    return Results(headlines, tables)
