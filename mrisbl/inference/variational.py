"""The double loop, set up from a few named choices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mrisbl.errors import SolverError, UsageError
from mrisbl.inference.double_loop import BoundPosterior, Newton, Reweighting, no_spread
from mrisbl.inference.engine import Fit, Schedule, iterate
from mrisbl.inference.estimators import Draws, Estimator
from mrisbl.inference.exact import exact_spread
from mrisbl.inference.lanczos import Lanczos
from mrisbl.linalg.arrays import Array, components
from mrisbl.linalg.cg import Limits

EXACT_UP_TO = 1000  # real unknowns, when the choice is left open
INNER_STEPS = 5
NEWTON_RESIDUAL = 0.01  # a rougher direction costs a further step, a finer one many CG steps


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run the double loop.

    Attributes:
        variances: How the outer loop estimates them. "auto" is exact up to 1,000 real unknowns,
            and draws posterior samples beyond. "none" gives the MAP estimate.
        vectors: Posterior samples, or Lanczos steps.
        inner_loop: Newton steps, or iteratively reweighted least squares.
        iterations: Outer loops, at most.
        tolerance: Stop when the mean changes by less than this share of its norm.
        cg_steps: Of conjugate gradients in one solve, at most.
        seed: Of the samples, and of Lanczos's first vector.
    """

    variances: Literal["auto", "exact", "draws", "lanczos", "none"] = "auto"
    vectors: int = 64
    inner_loop: Literal["newton", "reweighting"] = "newton"
    iterations: int = 100
    tolerance: float = 1e-4
    cg_steps: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        if self.variances not in ("auto", "exact", "draws", "lanczos", "none"):
            raise UsageError("variances must be auto, exact, draws, lanczos or none")
        if self.inner_loop not in ("newton", "reweighting"):
            raise UsageError("inner_loop must be newton or reweighting")
        if min(self.vectors, self.iterations, self.cg_steps) < 1 or not self.tolerance > 0:
            raise UsageError("vectors, iterations, cg_steps and tolerance must be positive")

    @property
    def limits(self) -> Limits:
        return Limits(self.cg_steps, self.tolerance / 100)

    def is_exact(self, like: Array) -> bool:
        small = like.size * components(like) <= EXACT_UP_TO
        return self.variances == "exact" or (self.variances == "auto" and small)

    def estimator(self, like: Array) -> Estimator:
        if self.is_exact(like):
            return exact_spread
        if self.variances == "none":
            return no_spread
        if self.variances == "lanczos":
            return Lanczos(self.vectors, self.seed)
        limits = Limits(self.cg_steps, self.tolerance)
        return Draws(self.vectors, limits, np.random.default_rng(self.seed))


DEFAULT = Settings()
MAP = Settings(variances="none", tolerance=1e-6, iterations=300)


def double_loop(
    posterior: BoundPosterior,
    settings: Settings,
    start: Array | None = None,
    callback: Callable[[Fit], None] | None = None,
) -> Fit:
    inner_loop = (
        Newton(INNER_STEPS, Limits(settings.cg_steps, NEWTON_RESIDUAL), settings.tolerance**0.5)
        if settings.inner_loop == "newton"
        else Reweighting(INNER_STEPS, settings.limits)
    )
    estimator = settings.estimator(posterior.likelihood.backprojection)
    schedule = Schedule(settings.iterations, settings.tolerance, settings.limits)
    try:
        return iterate(posterior, estimator, schedule, start, callback, inner_loop)
    except np.linalg.LinAlgError as error:
        raise SolverError("some direction of x is unconstrained; add a Gaussian term") from error
