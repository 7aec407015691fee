"""Measurements with Gaussian noise."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, components, inner, leading, namespace, standard_normal
from mrisbl.linalg.operator import Operator


@dataclass
class Likelihood:
    """`data = operator(x) + noise`. The first axis of the data and of x counts separate tasks.

    Precisions, here and in priors, are those of one real component, so that real and complex
    quantities can meet in one problem. Variances are E|·|².
    """

    operator: Operator
    data: Array
    noise_variance: Array  # one for each task
    learn_noise: bool = False

    @property
    def sample_counts(self) -> Array | int:
        """How many elements of each task's data were measured."""
        return math.prod(self.data.shape[1:])

    @property
    def noise_precision(self) -> Array:
        return components(self.data) / self.noise_variance

    @cached_property
    def backprojection(self) -> Array:
        return self.operator.adjoint(self.data)

    @property
    def weight(self) -> Array:
        """The noise precision, shaped to multiply x."""
        return leading(self.noise_precision, self.backprojection)

    def normal(self, x: Array) -> Array:
        return self.weight * self.operator.normal(x)

    def white_noise(self, rng: np.random.Generator, count: int) -> Array:
        return standard_normal(rng, (count, *self.data.shape), self.data)

    def with_noise(self, variance: Array) -> Self:
        """The same data with another noise variance. The backprojection is not computed again."""
        other = copy.copy(self)
        other.noise_variance = variance
        return other

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        """EM's update of the noise variance."""
        if not self.learn_noise:
            return self
        xp = namespace(mean)
        residual = self.data - self.operator.forward(mean)
        uncertainty = xp.sum(spread.variance(self.operator), axis=tuple(range(1, residual.ndim)))
        energy = inner(residual, residual) + xp.clip(uncertainty, min=0)
        return self.with_noise(energy / self.sample_counts)
