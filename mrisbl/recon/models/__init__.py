"""One module for each way to reconstruct. Its `build(likelihood, settings, rng)` gives a Model."""

from dataclasses import dataclass

from mrisbl.inference.engine import InnerLoop, Schedule
from mrisbl.inference.estimators import Estimator
from mrisbl.inference.posterior import Posterior
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cg import Limits


@dataclass(frozen=True)
class Model:
    """The arguments of `iterate`, and how to draw from the posterior that it ends with."""

    posterior: Posterior
    estimator: Estimator
    schedule: Schedule
    start: Array | None
    draws: int  # for the error maps; 0 gives none
    draw_limits: Limits
    widening: float = 1.0  # of the prior's share of the draws' variance
    inner_loop: InnerLoop | None = None
