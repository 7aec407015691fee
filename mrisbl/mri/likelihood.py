"""The likelihood of coil data, which also learns how the coils' noise is correlated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, namespace, random_signs, to_device, to_host
from mrisbl.mri.encoding import Encoding

# Noise whose principal variances differ by less than this, as a logarithm, counts as white.
WHITE_ENOUGH = 0.6
# A refit costs a product with EᴴE. After one that moves every level by less, some are skipped.
STEADY, PAUSE = 0.15, 2
RIDGE = 1e-3  # limits the weight that whitening can give to a nearly silent coil


@dataclass(frozen=True, kw_only=True)
class CoilLikelihood(Likelihood):
    """Matrices among the coils are small and decide what happens next, so they stay on the host."""

    operator: Encoding
    least_variance: np.ndarray  # one for each contrast: learning never goes below it
    colouring: np.ndarray  # from the coils of `data` back to those of the input
    pause: int = 0  # refits still to be skipped

    @property
    def sample_counts(self) -> np.ndarray:
        counts = [
            int(np.count_nonzero(s.roots)) * self.data.shape[1] for s in self.operator.samplings
        ]
        return np.array(counts, self.least_variance.dtype)

    @property
    def first_image(self) -> Array:
        """The zero-filled image: the backprojection, with crowded samples weighted down."""
        weights = [s.compensation for s in self.operator.samplings]
        if all(row.min() == 1 for row in weights):
            return self.backprojection
        return self.operator.adjoint(self.weighted(weights))

    def weighted(self, weights: list[np.ndarray]) -> Array:
        """The data, times each contrast's (sample,) weights."""
        rows = [to_device(row[None], self.data, self.data.dtype) for row in weights]
        return self.data * self.operator.stack(rows)

    def white_noise(self, rng: np.random.Generator, count: int) -> Array:
        return random_signs(rng, (count, *self.data.shape), self.data)

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        """EM's update of each contrast's noise level, and of one covariance among the coils."""
        if not self.learn_noise:
            return self
        if self.pause:
            return self.changed(pause=self.pause - 1)
        expected = _outer(self.data - self.operator.forward(mean))
        for k in range(count := spread.vectors.shape[0]):
            left = self.operator.forward(spread.vectors[k, ...])
            right = (
                None if spread.partners is None else self.operator.forward(spread.partners[k, ...])
            )
            expected += _outer(left, right) / count
        moments = to_host(expected)
        variance = np.maximum(
            np.linalg.trace(moments).real / self.sample_counts, self.least_variance
        )
        pooled = (moments / variance[:, None, None]).sum(0)
        # With one coil the level creeps, and must be followed all the way.
        moved = abs(variance / to_host(self.noise_variance) - 1).max()
        pause = PAUSE if moved < STEADY and len(pooled) > 1 else 0
        return self.changed(noise_variance=to_device(variance, mean), pause=pause)._whitened(pooled)

    def _whitened(self, covariance: np.ndarray) -> Self:
        variances, directions = np.linalg.eigh(covariance)
        variances = np.maximum(variances / variances.mean(), RIDGE)
        chance = 4 * math.sqrt(len(covariance) / sum(self.operator.lengths))
        if not math.log(variances[-1] / variances[0]) > WHITE_ENOUGH + chance:
            return self
        # Symmetric roots move the coils least, so the draws' fixed noise stays a good start.
        return self.mixed((directions / np.sqrt(variances)) @ directions.conj().T)

    def mixed(self, matrix: np.ndarray) -> Self:
        """The same measurement, seen through other mixtures of the coils."""
        return replace(
            self,
            operator=self.operator.mixed(matrix),
            data=to_device(matrix, self.data) @ self.data,
            colouring=self.colouring @ np.linalg.inv(matrix),
            pause=0,
        )


def _outer(left: Array, right: Array | None = None) -> Array:
    return left @ namespace(left).conj(left if right is None else right).mT
