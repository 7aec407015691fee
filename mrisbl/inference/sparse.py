"""Sparse Bayesian learning for any operator: the engine, set up as exact EM or as CoFEM."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import erfcx

from mrisbl.errors import DataError, UsageError
from mrisbl.inference.engine import Fit, Schedule, iterate
from mrisbl.inference.exact import DenseSolver, dense_spread
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior, Rule, sparse_bayesian
from mrisbl.inference.probes import Probes
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, components, inner, leading
from mrisbl.linalg.cg import Limits, LinearMap
from mrisbl.linalg.matrices import PerTask, column_energies
from mrisbl.linalg.operator import Identity, Operator

# An annealed or learned noise variance starts at this share of the data's mean power.
FIRST_NOISE = 0.3
# If it fell faster than by this factor an iteration, wrong coefficients would be locked in.
FASTEST_COOLING = 1.35
MEAN_LIMITS, PROBE_LIMITS = Limits(200, 1e-9), Limits(200, 1e-3)
# Beyond this many standard deviations below zero the closed form cancels, and a series is better.
TAIL = 60.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How `sbl.solve` iterates. Change a preset with `dataclasses.replace`.

    Attributes:
        iterations: Of EM. Annealing to a very low noise level adds more.
        exact: Whether the E-step uses dense algebra in place of probes and CG.
        probes: Random sign vectors from which each E-step estimates the variances.
        scaled_probes: Scale them by the prior, so that large variances do not swamp small ones.
        mean_limits: CG options for the mean: the most steps, and a relative residual.
        probe_limits: CG options for the probes.
        precondition: Whether CG divides by the diagonal of the posterior precision.
        warm_start: Whether each solve for the mean starts from the last.
        relaxation: The M-step moves each log precision this many times as far as EM's; below 2.
        annealing: The share of the iterations in which the noise falls to its known level.
        first_precision: Of each real component under the first prior, in the units of 1 / x².
            By default the data's energy sets it.
    """

    iterations: int = 50
    exact: bool = False
    probes: int = 8
    scaled_probes: bool = True
    mean_limits: Limits = MEAN_LIMITS
    probe_limits: Limits = PROBE_LIMITS
    precondition: bool = True
    warm_start: bool = True
    relaxation: float = 1.0
    annealing: float = 0.5
    first_precision: float | None = None

    def __post_init__(self) -> None:
        if min(self.iterations, self.probes, self.mean_limits.steps, self.probe_limits.steps) < 1:
            raise UsageError("iterations, probes and CG steps must be at least 1")
        if not (0 < self.relaxation < 2 and 0 <= self.annealing < 1):
            raise UsageError("relaxation must lie between 0 and 2, and annealing in [0, 1)")
        if self.first_precision is not None and not 0 < self.first_precision < np.inf:
            raise UsageError("first_precision must be positive")

    @property
    def annealing_steps(self) -> int:
        return int(self.annealing * self.iterations)


DEFAULT = Settings()
FAST = Settings(
    iterations=28,
    probes=3,
    mean_limits=Limits(8),
    probe_limits=Limits(3),
    relaxation=1.5,
    annealing=0.75,
)
PUBLISHED = Settings(
    probes=10,
    scaled_probes=False,
    mean_limits=Limits(400, 1e-7**0.5),
    probe_limits=Limits(400, 1e-7**0.5),
    warm_start=False,
    annealing=0.0,
)
EXACT = replace(PUBLISHED, exact=True, mean_limits=Limits(1))


@dataclass(frozen=True)
class OverRelaxedPrior(DiagonalPrior):
    """Each log precision moves `relaxation` times as far as its rule asks. Stable below 2."""

    relaxation: float = 1.0

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        step = super().refit(mean, spread).precision / self.precision
        return replace(self, precision=self.precision * step**self.relaxation)


@dataclass
class AnnealedLikelihood(Likelihood):
    """Takes the noise variances of `coming`, one at each refit, and then refits as usual.

    While the prior is still flat, a low noise level makes the system stiff and teaches no more
    than a high one. Starting high keeps each solve to a few steps.
    """

    coming: tuple[Array, ...] = ()
    counts: Array | None = None  # of each task's samples, where the data are padded

    @property
    def sample_counts(self) -> Array | int:
        return super().sample_counts if self.counts is None else self.counts

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        if self.coming:
            return replace(self, noise_variance=self.coming[0], coming=self.coming[1:])
        return super().refit(mean, spread)


def fit_sparse(
    operator: Operator,
    data: np.ndarray,
    noise_variance: np.ndarray | None,
    rule: Rule,
    settings: Settings,
    rng: np.random.Generator,
) -> Fit:
    """Fit data (task, *operator.output_shape). Without a noise variance, learn one a task."""
    likelihood = _first_likelihood(operator, data, noise_variance, settings)
    like = likelihood.backprojection
    energies = column_energies(operator, like, rng)
    if not energies.any():
        raise DataError("the operator is zero, so the data say nothing")

    def jacobi(likelihood: Likelihood, prior: DiagonalPrior) -> LinearMap:
        inverse = 1 / (likelihood.weight * energies + prior.precision)
        return lambda x: inverse * x

    # At first each coefficient explains an equal share of the data's energy.
    columns = np.where(energies > 0, energies, energies.max())
    variances = leading(inner(data, data), like) / (like[0].size * columns)
    matched = components(like) / variances.mean(axis=0, keepdims=True)
    basis = Identity(operator.input_shape)
    precision = np.asarray(settings.first_precision or matched, float)
    prior = OverRelaxedPrior(basis, precision, rule, settings.relaxation)
    extra = max(len(likelihood.coming) - settings.annealing_steps, 0)
    schedule = Schedule(
        settings.iterations + extra, 0.0, settings.mean_limits, warm_start=settings.warm_start
    )
    if settings.exact:
        return iterate(
            Posterior(likelihood, prior, DenseSolver(likelihood)), dense_spread, schedule
        )
    probes = Probes(settings.probes, settings.probe_limits, rng, basis, settings.scaled_probes)
    posterior = Posterior(likelihood, prior, jacobi if settings.precondition else None)
    return iterate(posterior, probes, schedule)


def _first_likelihood(
    operator: Operator, data: np.ndarray, noise_variance: np.ndarray | None, settings: Settings
) -> AnnealedLikelihood:
    counts = np.array(operator.sizes if isinstance(operator, PerTask) else data[0].size)
    high = FIRST_NOISE * inner(data, data) / counts
    if noise_variance is None:
        return AnnealedLikelihood(operator, data, high, learn_noise=True, counts=counts)
    high = np.maximum(high, noise_variance)
    needed = math.ceil(math.log((high / noise_variance).max(), FASTEST_COOLING))
    steps = max(settings.annealing_steps, needed) if settings.annealing else 0
    path = np.geomspace(noise_variance, high, steps + 1)[::-1]
    return AnnealedLikelihood(operator, data, path[0], coming=tuple(path[1:]))


def truncated_second_moment(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """E[x²] for x ~ N(mean, variance) given x > 0."""
    score = mean / np.sqrt(np.where(variance > 0, variance, 1.0))
    hazard = np.sqrt(2 / np.pi) / erfcx(-score / np.sqrt(2))
    closed_form = mean**2 + variance + mean * np.sqrt(variance) * hazard
    small = np.minimum(score, -TAIL) ** -2
    series = 2 * variance * small * (1 - 5 * small + 37 * small**2)
    moment = np.where(score > -TAIL, closed_form, series)
    return np.where(variance > 0, moment, np.maximum(mean, 0) ** 2)


def nonnegative_sparse_bayesian(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """EM's rule with each coefficient's Gaussian cut at zero."""
    return sparse_bayesian(np.zeros_like(mean), truncated_second_moment(mean, variance))
