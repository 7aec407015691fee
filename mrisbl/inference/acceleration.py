"""Two ways to reach a fixed point of EM in fewer and cheaper iterations."""

from dataclasses import dataclass, replace
from typing import Self

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array


@dataclass(frozen=True)
class OverRelaxedPrior(DiagonalPrior):
    """Each log precision moves `relaxation` times as far as its rule asks. Stable below 2."""

    relaxation: float = 1.0

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        step = super().refit(mean, spread).precision / self.precision
        return replace(self, precision=self.precision * step**self.relaxation)


@dataclass(frozen=True)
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
