"""The likelihood of coil data. It owns the noise model, and learns it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, inner, namespace, random_signs, to_device, to_host
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.sample_noise import borrowed_weights, sample_variances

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
    is_level_known: bool = False  # then only the weights are learned
    colouring: np.ndarray  # from the virtual coils back to those of the input

    @classmethod
    def of(cls, encoding: Encoding, samples: Array, **noise: Any) -> Self:
        """With every weight at 1."""
        return cls(**_with_equal_weights(encoding, samples), **noise)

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
        return replace(self, **_with_equal_weights(encoding, samples))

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

    def with_noise_of(self, part: Self) -> Self:
        """Take over what was learned from a part of the samples."""
        whole = self
        if part.colouring is not self.colouring:
            whole = self.mixed(np.linalg.pinv(part.colouring) @ self.colouring)
        if part.has_sample_weights:
            whole = whole.reweighted(self.weights * borrowed_weights(part.weights, self.encoding))
        return whole.with_noise(part.noise_variance)

    @property
    def has_sample_weights(self) -> bool:
        return bool(np.any((self.weights > 0) & (self.weights < 1)))

    @cached_property
    def data_energies(self) -> np.ndarray:
        """Of each contrast's samples, averaged over the coils."""
        return to_host(inner(self.samples, self.samples)) / self.samples.shape[1]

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
        """EM's update of the noise: its level, each sample's weight, and the coils' covariance."""
        if not self.learn_noise:
            return self
        xp, residual = namespace(mean), self.data - self.operator.forward(mean)
        terms, count = [(residual, residual, 1.0)], spread.vectors.shape[0]
        for k in range(count):
            left = right = self.operator.forward(spread.vectors[k, ...])
            if spread.partners is not None:
                right = self.operator.forward(spread.partners[k, ...])
            terms.append((left, right, 1 / count))
        moments = to_host(sum(share * (a @ xp.conj(b).mT) for a, b, share in terms))
        energies = to_host(
            sum(share * xp.mean(xp.real(a * xp.conj(b)), axis=1) for a, b, share in terms)
        )
        mean_levels = np.maximum(
            np.linalg.trace(moments).real / self.sample_counts, self.least_variance
        )
        weights, levels = self._noise_model(energies, mean_levels)
        refitted = self if np.array_equal(weights, self.weights) else self.reweighted(weights)
        if self.is_level_known:
            return refitted
        pooled = (moments / mean_levels[:, None, None]).sum(0)
        return refitted.with_noise(to_device(levels, mean))._whitened(pooled)

    def _noise_model(
        self, energies: np.ndarray, mean_levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """New weights and levels, from the (contrast, sample) weighted squared residuals."""
        weights, levels = (self.weights > 0).astype(np.float32), mean_levels.copy()
        for contrast, used in enumerate(self.weights > 0):
            old, least = self.weights[contrast, used], self.least_variance[contrast]
            residuals = energies[contrast, used].clip(0) / old
            variances = sample_variances(residuals, least, self.data_energies[contrast])
            if variances is not None:
                levels[contrast] = least if self.is_level_known else variances.min()
                weights[contrast, used] = np.minimum(levels[contrast] / variances, 1)
            elif old.min() < 1:
                levels[contrast] = max(residuals.mean(), least)
        return weights, levels

    def _whitened(self, covariance: np.ndarray) -> Self:
        variances, directions = np.linalg.eigh(covariance)
        variances = np.maximum(variances / variances.mean(), RIDGE)
        chance = 4 * math.sqrt(len(covariance) / sum(self.operator.lengths))
        if not math.log(variances[-1] / variances[0]) > WHITE_ENOUGH + chance:
            return self
        # Symmetric roots move the coils least, so the draws' fixed noise stays a good start.
        return self.mixed((directions / np.sqrt(variances)) @ directions.conj().T)


def _with_equal_weights(encoding: Encoding, samples: Array) -> dict[str, Any]:
    weights = encoding.padded([np.ones(n, np.float32) for n in encoding.lengths])
    whitened = {"operator": encoding, "data": samples}
    return whitened | {"encoding": encoding, "samples": samples, "weights": weights}
