"""The likelihood of coil data. It owns the noise model, and learns it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, namespace, random_signs, to_device, to_host
from mrisbl.mri.encoding import Encoding

# Noise whose principal variances differ by less than this, as a logarithm, counts as white.
WHITE_ENOUGH = 0.6
RIDGE = 1e-3  # limits the weight that whitening can give to a nearly silent coil


@dataclass(kw_only=True)
class CoilLikelihood(Likelihood):
    """samples = encoding(x) + noise, where sample i has the variance `noise_variance / weights[i]`.

    The solver sees white noise: its `operator` is W^½ E, and its `data` are W^½ samples.
    Matrices among the coils are small and decide what happens next, so they stay on the host.
    """

    operator: Encoding
    encoding: Encoding
    samples: Array  # (contrast, virtual coil, sample)
    weights: np.ndarray  # (contrast, sample); 0 leaves a sample out
    least_variance: np.ndarray  # one for each contrast: learning never goes below it
    colouring: np.ndarray  # from the virtual coils back to those of the input

    @classmethod
    def of(cls, encoding: Encoding, samples: Array, **noise: Any) -> Self:
        """With every weight at 1."""
        weights = encoding.padded([np.ones(n, np.float32) for n in encoding.lengths])
        return cls(
            operator=encoding,
            data=samples,
            encoding=encoding,
            samples=samples,
            weights=weights,
            **noise,
        )

    def reweighted(self, weights: np.ndarray) -> Self:
        roots = to_device(np.sqrt(weights)[:, None], self.samples, self.samples.dtype)
        operator = self.encoding.weighted(weights)
        return replace(self, operator=operator, data=self.samples * roots, weights=weights)

    def only(self, kept: list[np.ndarray]) -> Self:
        """Without the samples of each contrast that are not `kept`."""
        return self.reweighted(self.weights * self.encoding.padded(kept))

    def unweighted(self) -> Self:
        return self._replaced(self.encoding, self.samples)

    def remeasured(self, encoding: Encoding, samples: Array = None) -> Self:
        """Another forward model with the same noise. Other samplings start with equal weights."""
        other = self._replaced(encoding, self.samples if samples is None else samples)
        is_weighted = self.operator.samplings is not self.encoding.samplings
        is_alike = encoding.samplings is self.encoding.samplings
        return other.reweighted(self.weights) if is_weighted and is_alike else other

    def _replaced(self, encoding: Encoding, samples: Array) -> Self:
        weights = encoding.padded([np.ones(n, np.float32) for n in encoding.lengths])
        return replace(
            self,
            operator=encoding,
            data=samples,
            encoding=encoding,
            samples=samples,
            weights=weights,
        )

    def mixed(self, matrix: np.ndarray) -> Self:
        """The same measurement, seen through other virtual coils."""
        encoding, mixing = self.encoding.mixed(matrix), to_device(matrix, self.data)
        return replace(
            self,
            operator=encoding.sampled(self.operator.samplings),
            data=mixing @ self.data,
            encoding=encoding,
            samples=mixing @ self.samples,
            colouring=self.colouring @ np.linalg.inv(matrix),
        )

    @property
    def sample_counts(self) -> np.ndarray:
        counts = np.count_nonzero(self.weights, axis=1) * self.data.shape[1]
        return counts.astype(self.least_variance.dtype)

    @property
    def first_image(self) -> Array:
        """The zero-filled image: the backprojection, with crowded samples weighted down."""
        rows = [s.compensation for s in self.operator.samplings]
        if all(row.min() == 1 for row in rows):
            return self.backprojection
        compensation = to_device(self.operator.padded(rows)[:, None], self.data, self.data.dtype)
        return self.operator.adjoint(self.data * compensation)

    def white_noise(self, rng: np.random.Generator, count: int) -> Array:
        return random_signs(rng, (count, *self.data.shape), self.data)

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        """EM's update of each contrast's noise level, and of one covariance among the coils."""
        if not self.learn_noise:
            return self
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
        return self.with_noise(to_device(variance, mean))._whitened(pooled)

    def _whitened(self, covariance: np.ndarray) -> Self:
        variances, directions = np.linalg.eigh(covariance)
        variances = np.maximum(variances / variances.mean(), RIDGE)
        chance = 4 * math.sqrt(len(covariance) / sum(self.operator.lengths))
        if not math.log(variances[-1] / variances[0]) > WHITE_ENOUGH + chance:
            return self
        # Symmetric roots move the coils least, so the draws' fixed noise stays a good start.
        return self.mixed((directions / np.sqrt(variances)) @ directions.conj().T)


def _outer(left: Array, right: Array | None = None) -> Array:
    return left @ namespace(left).conj(left if right is None else right).mT
