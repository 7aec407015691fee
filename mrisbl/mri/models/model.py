"""What a way to reconstruct hands to the engine."""

from collections.abc import Callable
from dataclasses import dataclass

from mrisbl.inference.engine import Fit, InnerLoop, Schedule, iterate
from mrisbl.inference.estimators import Estimator
from mrisbl.inference.posterior import Posterior
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cg import Limits
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood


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


def noise_pause(likelihood: CoilLikelihood) -> int:
    """A refit of the noise costs a product with EᴴE, so some are skipped once it is steady.

    With one coil the level creeps, and must be followed all the way.
    """
    return 2 if likelihood.data.shape[1] > 1 else 0
