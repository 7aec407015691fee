"""The likelihood of coil data, which also learns how the coils' noise is correlated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.spread import Spread
from mrisbl.linalg.arrays import Array, namespace, random_signs
from mrisbl.recon.encoding import Encoding

# Noise whose principal variances differ by less than this, as a logarithm, counts as white.
WHITE_ENOUGH = 0.3
RIDGE = 1e-3  # limits the weight that whitening can give to a nearly silent coil


@dataclass(frozen=True, kw_only=True)
class CoilLikelihood(Likelihood):
    operator: Encoding
    least_variance: Array  # one for each contrast: learning never goes below it
    colouring: Array  # from the coils of `data` back to those of the input

    @property
    def sample_counts(self) -> Array:
        counts = [
            int(np.count_nonzero(s.roots)) * self.data.shape[1] for s in self.operator.samplings
        ]
        return namespace(self.data).asarray(counts, dtype=self.noise_variance.dtype)

    @property
    def first_image(self) -> Array:
        """The zero-filled image: the backprojection, with crowded samples weighted down."""
        xp, encoding = namespace(self.data), self.operator
        weights = [
            xp.asarray(s.compensation[None], dtype=self.data.dtype) for s in encoding.samplings
        ]
        return encoding.adjoint(self.data * encoding.stack(weights))

    def white_noise(self, rng: np.random.Generator, count: int) -> Array:
        return random_signs(rng, (count, *self.data.shape), self.data)

    def refit(self, mean: Array, spread: Spread) -> Self:
        """EM's update of each contrast's noise level, and of one covariance among the coils."""
        if not self.learn_noise:
            return self
        xp = namespace(mean)
        expected = _outer(self.data - self.operator.forward(mean))
        for k in range(count := spread.vectors.shape[0]):
            left = self.operator.forward(spread.vectors[k, ...])
            right = (
                None if spread.partners is None else self.operator.forward(spread.partners[k, ...])
            )
            expected += _outer(left, right) / count
        variance = xp.real(xp.linalg.trace(expected)) / self.sample_counts
        variance = xp.maximum(variance, self.least_variance)
        pooled = xp.sum(expected / variance[:, None, None], axis=0)
        return self.with_noise(variance)._whitened(pooled)

    def _whitened(self, covariance: Array) -> Self:
        xp, n_coils = namespace(covariance), covariance.shape[0]
        variances, directions = xp.linalg.eigh(covariance)
        variances = xp.clip(variances / xp.mean(variances), min=RIDGE)
        chance = 4 * math.sqrt(n_coils / sum(self.operator.lengths))
        if not math.log(variances[-1] / variances[0]) > WHITE_ENOUGH + chance:
            return self
        # Symmetric roots move the coils least, so the draws' fixed noise stays a good start.
        return self.mixed((directions / xp.sqrt(variances)) @ xp.conj(directions).T)

    def mixed(self, matrix: Array) -> Self:
        """The same measurement, seen through other mixtures of the coils."""
        return replace(
            self,
            operator=Encoding(self.operator.coils.mixed(matrix), self.operator.samplings),
            data=matrix @ self.data,
            colouring=self.colouring @ namespace(matrix).linalg.inv(matrix),
        )


def _outer(left: Array, right: Array | None = None) -> Array:
    return left @ namespace(left).conj(left if right is None else right).mT
