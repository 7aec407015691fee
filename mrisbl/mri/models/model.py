"""What a way to reconstruct hands to the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from mrisbl.inference.engine import Fit, InnerLoop, Schedule, iterate
from mrisbl.inference.estimators import Draws, Estimator
from mrisbl.inference.posterior import Posterior
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cg import Limits
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.settings import Settings

ITERATIONS, TOLERANCE, MOMENTUM, DRAWS = 40, 0.001, 0.7, 2  # of `one_draw_model`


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


def one_draw_model(
    posterior: Posterior,
    start: Array,
    default_steps: int,
    settings: Settings,
    rng: np.random.Generator,
) -> Model:
    """For a prior with a precision for each coefficient, refitted from one warm-started draw."""
    steps = settings.cg_steps or default_steps
    schedule = Schedule(
        settings.iterations or ITERATIONS,
        TOLERANCE if settings.tolerance is None else settings.tolerance,
        Limits(steps),
        MOMENTUM,
        noise_pause=noise_pause(cast(CoilLikelihood, posterior.likelihood)),
    )
    estimator = Draws(1, Limits(max(2 * steps // 3, 1)), rng)
    return Model(posterior, estimator, schedule, start, settings.draws or DRAWS, Limits(3 * steps))
