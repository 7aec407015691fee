"""Non-negative spikes from their convolution, with and without the constraint.

Neighbouring columns of a convolution are nearly parallel, which is the hard case for CoFEM.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

from mrisbl import sbl
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.benchmark.sparse_experiment import repeat
from mrisbl.benchmark.sparse_problems import (
    AS_PUBLISHED,
    DEFAULT,
    EXACT_EM,
    FAST,
    KERNELS,
    estimate,
    spike_train,
)

SETTINGS = {EXACT_EM: sbl.EXACT, AS_PUBLISHED: sbl.PUBLISHED, DEFAULT: sbl.DEFAULT, FAST: sbl.FAST}
SIGNS = {"any": False, "non-negative": True}


def run(quick: bool, progress: Callable[[float], None]) -> Results:
    size, seeds = (64, 1) if quick else (256, 5)
    tables, headlines = [], {}
    for title, kernel in KERNELS.items():
        rows: list[Row] = []
        for name, sign in product(SETTINGS, SIGNS):
            method = partial(estimate, SETTINGS[name], nonnegative=SIGNS[sign])
            figures = repeat(partial(spike_train, kernel), method, size, seeds)
            rows.append({"method": name, "sign": sign, **figures})
            if name == DEFAULT:
                headlines[f"error, %: {title}, {sign} sign"] = figures["error_percent"]
        chart = Chart("method", "error_percent", "sign")
        tables.append(Table(f"Spikes under {title}, {size} unknowns", rows, [chart]))
        progress(len(tables) / len(KERNELS))
    return Results(headlines, tables)
