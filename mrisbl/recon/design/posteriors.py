"""The default model's posterior of one slice, carried along while candidates are added."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrisbl.inference.engine import Fit, iterate
from mrisbl.inference.estimators import Draws
from mrisbl.inference.priors import Prior
from mrisbl.inference.spread import Spread
from mrisbl.linalg.arrays import squared_magnitude
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.sampling import Sampling
from mrisbl.recon.calibration import Noise, calibrate
from mrisbl.recon.design.candidates import Candidates
from mrisbl.recon.encoding import Encoding
from mrisbl.recon.likelihood import CoilLikelihood
from mrisbl.recon.models import Model, pooled
from mrisbl.recon.settings import Settings
from mrisbl.scan import Measurement

FIRST_ITERATIONS = 4
# A forecast has nothing but its draws to go by, so it takes more and solves them further.
REHEARSAL_DRAWS, REHEARSAL_LIMITS = 2, Limits(4)
FORECAST_DRAWS, FORECAST_LIMITS, FIRST_FORECAST_LIMITS = 4, Limits(6), Limits(25)


class Example(ABC):
    """A slice that candidates are scored on. `pool` holds the samples of all of them."""

    def __init__(self, pool: CoilLikelihood, candidates: Candidates, draws: Draws) -> None:
        self.pool, self.candidates, self.draws = replace(pool, learn_noise=False), candidates, draws
        self.groups = [candidates.groups(sampling) for sampling in pool.operator.samplings]

    def gains(self, chosen: np.ndarray) -> np.ndarray:
        """Each candidate's information gain once `chosen` is measured; both (contrast, candidate).

        For n values with covariance S the gain is ln|I + S/σ²|. This gives its upper bound,
        n·ln(1 + tr S/nσ²), because a few draws pin down a trace but no determinant.
        """
        kept = [row[groups] for row, groups in zip(chosen, self.groups, strict=True)]
        surprise = self._predictive_variance(kept)
        gains = np.zeros(chosen.shape)
        for row, groups, values in zip(gains, self.groups, surprise, strict=True):
            sizes = np.bincount(groups, minlength=len(row))
            totals = np.bincount(groups, values[: len(groups)], len(row))
            means = np.divide(totals, sizes, out=np.ones(len(row)), where=sizes > 0)
            row[:] = sizes * self.pool.data.shape[1] * np.log(means)
        return gains

    @abstractmethod
    def _predictive_variance(self, kept: list[np.ndarray]) -> np.ndarray:
        """Of each of the pool's samples, (contrast, sample), over the noise variance."""

    def _model(self, kept: list[np.ndarray], prior: Prior | None) -> Model:
        """The data keep their shape, so the draws keep their noise and stay a good start."""
        whole = self.pool.operator
        samplings = [sampling.only(k) for sampling, k in zip(whole.samplings, kept, strict=True)]
        likelihood = replace(self.pool, operator=Encoding(whole.coils, samplings))
        model = pooled.build(likelihood, Settings(), self.draws.rng)
        return replace(model, posterior=replace(model.posterior, prior=prior)) if prior else model

    def _drawn_variance(self, spread: Spread) -> np.ndarray:
        return 1 + self._over_noise(spread.variance(self.pool.operator))

    def _over_noise(self, energy: np.ndarray) -> np.ndarray:
        return energy.mean(1) / self.pool.noise_variance[:, None]


class Rehearsal(Example):
    """A fully sampled slice, whose samples are revealed as they are chosen.

    Coil maps and noise come from all the data; the prior and the mean only from those revealed.
    """

    def __init__(
        self,
        measurement: Measurement,
        noise: Noise | None,
        candidates: Candidates,
        rng: np.random.Generator,
    ) -> None:
        pool, _ = _fit(measurement, noise, Settings(iterations=FIRST_ITERATIONS), rng)
        super().__init__(pool, candidates, Draws(REHEARSAL_DRAWS, REHEARSAL_LIMITS, rng))
        self.last: Fit | None = None

    def _predictive_variance(self, kept: list[np.ndarray]) -> np.ndarray:
        last = self.last
        model = self._model(kept, last and last.posterior.prior.refit(last.mean, last.spread))
        schedule = replace(model.schedule, iterations=1 if last else FIRST_ITERATIONS)
        start = last.mean if last else model.start
        fit = self.last = iterate(model.posterior, self.draws, schedule, start)
        # The truth is one more draw, and one that shows where the model is too sure of itself.
        miss = squared_magnitude(self.pool.data - self.pool.operator.forward(fit.mean))
        return (self._drawn_variance(fit.spread) + self._over_noise(miss)) / 2


class Forecast(Example):
    """An undersampled slice. For a fixed prior, the covariance needs no new data.

    `samplings` has, for each contrast, the measured samples and those of all other candidates.
    """

    def __init__(
        self,
        measurement: Measurement,
        noise: Noise | None,
        candidates: Candidates,
        samplings: Sequence[Sampling],
        rng: np.random.Generator,
    ) -> None:
        measured, fit = _fit(measurement, noise, Settings(), rng)
        encoding = Encoding(measured.operator.coils, samplings)
        pool = replace(measured, operator=encoding, data=encoding.forward(fit.mean))
        super().__init__(pool, candidates, Draws(FORECAST_DRAWS, FIRST_FORECAST_LIMITS, rng))
        self.prior = fit.posterior.prior

    def _predictive_variance(self, kept: list[np.ndarray]) -> np.ndarray:
        spread = self.draws(self._model(kept, self.prior).posterior)
        self.draws.limits = FORECAST_LIMITS
        return self._drawn_variance(spread)


def _fit(
    measurement: Measurement, noise: Noise | None, settings: Settings, rng: np.random.Generator
) -> tuple[CoilLikelihood, Fit]:
    """The likelihood with its noise learned, and the fit that learned it."""
    model = pooled.build(calibrate(measurement, noise, settings.map_sets).likelihood, settings, rng)
    fit = model.fit()
    assert isinstance(fit.posterior.likelihood, CoilLikelihood)
    return fit.posterior.likelihood, fit
