"""One module for each way to reconstruct. Its `build(likelihood, settings, rng)` gives a Model."""

from collections.abc import Callable
from dataclasses import dataclass

from mrisbl.inference.engine import Fit, InnerLoop, Schedule, iterate
from mrisbl.inference.estimators import Estimator
from mrisbl.inference.posterior import Posterior
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cg import Limits
from mrisbl.mri.encoding import Encoding


@dataclass(frozen=True)
class Model:
    """The arguments of `iterate`, and how to draw from the posterior that it ends with."""

    posterior: Posterior
    estimator: Estimator
    schedule: Schedule
    start: Array | None
    draws: int  # for the error maps; 0 gives none
    draw_limits: Limits
    inner_loop: InnerLoop | None = None
    guide: Callable[[Posterior], Array] | None = None  # see `error_maps`
    correction: Callable[[Array, Encoding], Array] | None = None  # from draws to likely errors

    def fit(self, callback: Callable[[Fit], None] | None = None) -> Fit:
        return iterate(
            self.posterior, self.estimator, self.schedule, self.start, callback, self.inner_loop
        )
