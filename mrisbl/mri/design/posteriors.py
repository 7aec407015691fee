"""The default model's posterior of one slice, carried along while candidates are added."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrisbl.inference.engine import Fit, iterate
from mrisbl.inference.estimators import Draws
from mrisbl.inference.priors import Prior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, namespace, squared_magnitude, to_host
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.devices import Device, device_array
from mrisbl.mri.calibration import Noise, calibrate
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models import pooled
from mrisbl.mri.models.model import Model
from mrisbl.mri.sampling import Sampling
from mrisbl.mri.settings import Settings
from mrisbl.scan import Measurement

FIRST_ITERATIONS = 4
# With fewer steps the draws stay too small in wide gaps, and the outer lines are never chosen.
FIRST_LIMITS, LIMITS = Limits(20), Limits(12)
TRUTH_SHARE = 1 / 3
# A candidate with few samples needs more draws for a steady gain.
FEWEST_DRAWS, MOST_DRAWS, SAMPLES_WANTED = 2, 6, 256


class Example(ABC):
    """A slice that candidates are scored on. `pool` holds the samples of all of them."""

    def __init__(
        self, pool: CoilLikelihood, candidates: GridCandidates, rng: np.random.Generator
    ) -> None:
        self.pool, self.candidates = replace(pool.unweighted(), learn_noise=False), candidates
        self.groups = [candidates.groups(sampling) for sampling in pool.operator.samplings]
        samples = [np.bincount(groups, minlength=candidates.count) for groups in self.groups]
        self.sizes = pool.data.shape[1] * np.array(samples)
        count = min(max(SAMPLES_WANTED // int(np.max(samples)), FEWEST_DRAWS), MOST_DRAWS)
        self.draws = Draws(count, LIMITS, rng)

    def gains(self, chosen: np.ndarray) -> np.ndarray:
        """Each candidate's information gain once `chosen` is measured; both (contrast, candidate).

        For n values with covariance S the gain is ln|I + S/σ²|. This gives its upper bound,
        n·ln(1 + tr S/nσ²), because a few draws pin down a trace but no determinant.
        """
        kept = [row[groups] for row, groups in zip(chosen, self.groups, strict=True)]
        return self.sizes * np.log(self._predictive_variance(kept))

    @abstractmethod
    def _predictive_variance(self, kept: list[np.ndarray]) -> np.ndarray:
        """The mean over each candidate's values, in units of the noise variance."""

    def _model(self, kept: list[np.ndarray], prior: Prior | None) -> Model:
        """The data keep their shape, so the draws keep their noise and stay a good start."""
        likelihood = self.pool.only(kept)
        model = pooled.build(likelihood, Settings(), self.draws.rng)
        return replace(model, posterior=replace(model.posterior, prior=prior)) if prior else model

    def _drawn_variance(self, spread: PosteriorSamples) -> np.ndarray:
        return 1 + self._means(spread.variance(self.pool.operator))

    def _means(self, energy: Array) -> np.ndarray:
        """From (contrast, coil, sample) to (contrast, candidate), over the noise variance."""
        sums = to_host(namespace(energy).sum(energy, axis=1))
        totals = [
            np.bincount(groups, values[: len(groups)], self.candidates.count)
            for groups, values in zip(self.groups, sums, strict=True)
        ]
        return totals / (to_host(self.pool.noise_variance)[:, None] * self.sizes.clip(1))


class Retrospective(Example):
    """A fully sampled slice, whose samples are revealed as they are chosen.

    Coil maps and noise come from all the data; the prior and the mean only from those revealed.
    """

    def __init__(
        self,
        measurement: Measurement,
        noise: Noise | None,
        candidates: GridCandidates,
        rng: np.random.Generator,
        device: Device = "cpu",
    ) -> None:
        pool, _ = _fit(
            measurement, noise, Settings(iterations=FIRST_ITERATIONS, device=device), rng
        )
        super().__init__(pool, candidates, rng)
        self.last: Fit | None = None

    def _predictive_variance(self, kept: list[np.ndarray]) -> np.ndarray:
        last = self.last
        prior = last.posterior.prior.refit(last.mean, last.spread) if last else None
        model = self._model(kept, prior)
        schedule = replace(model.schedule, iterations=1 if last else FIRST_ITERATIONS)
        start = last.mean if last else model.start
        fit = self.last = iterate(model.posterior, self.draws, schedule, start)
        drawn, blur = self._drawn_variance(fit.spread), self.candidates.blur
        missed = self._means(
            squared_magnitude(self.pool.data - self.pool.operator.forward(fit.mean))
        )
        # The truth shows in which parts of k-space the model is too sure of itself. The finer
        # pattern of its errors belongs to this slice alone.
        return drawn * (1 + TRUTH_SHARE * (blur(missed) / blur(drawn) - 1))


class Prospective(Example):
    """An undersampled slice. For a fixed prior, the covariance needs no new data.

    `samplings` has, for each contrast, the measured samples and those of all other candidates.
    """

    def __init__(
        self,
        measurement: Measurement,
        noise: Noise | None,
        candidates: GridCandidates,
        samplings: Sequence[Sampling],
        rng: np.random.Generator,
        device: Device = "cpu",
    ) -> None:
        measured, fit = _fit(measurement, noise, Settings(device=device), rng)
        encoding = measured.encoding.sampled(samplings)
        pool = measured.remeasured(encoding, encoding.forward(fit.mean))
        super().__init__(pool, candidates, rng)
        self.prior = fit.posterior.prior

    def _predictive_variance(self, kept: list[np.ndarray]) -> np.ndarray:
        limits = FIRST_LIMITS if self.draws.solver.start is None else LIMITS
        posterior = self._model(kept, self.prior).posterior
        return self._drawn_variance(self.draws(posterior, limits=limits))


def _fit(
    measurement: Measurement, noise: Noise | None, settings: Settings, rng: np.random.Generator
) -> tuple[CoilLikelihood, Fit]:
    """The likelihood with its noise learned, and the fit that learned it."""
    problem = calibrate(measurement, noise, settings.map_sets, device_array(settings.device))
    model = pooled.build(problem.likelihood, settings, rng)
    fit = model.fit()
    assert isinstance(fit.posterior.likelihood, CoilLikelihood)
    return fit.posterior.likelihood, fit
