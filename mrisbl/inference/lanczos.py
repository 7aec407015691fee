"""Variances from the Lanczos method."""

import math
from dataclasses import dataclass

import numpy as np

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.lanczos import inverse_factor


@dataclass(frozen=True)
class Lanczos:
    """Variances that rise to the exact ones with `steps`: far too small on large problems.

    Every call starts from the same vector, so that the outer loop can settle.
    """

    steps: int
    seed: int = 0

    def __call__(self, posterior: Posterior) -> PosteriorSamples:
        like, rng = posterior.likelihood.backprojection, np.random.default_rng(self.seed)
        factor = inverse_factor(posterior.precision, like, self.steps, rng)
        return PosteriorSamples(math.sqrt(factor.shape[0]) * factor)
