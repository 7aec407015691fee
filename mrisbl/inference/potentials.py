"""Factors exp(−penalty) on the length of a group of coefficients.

Each penalty is concave in the squared length, so a Gaussian touches its potential from below at
any length. The methods take that length in units of `scale`, and the number of real components
in the group.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import Array, namespace


@dataclass(frozen=True)
class Potential(ABC):
    """`scale` is a width in the units of the coefficients: one number, or one for each."""

    scale: Array = 1.0

    growth: ClassVar[int] = 2  # the penalty rises no faster than this power of the length

    @abstractmethod
    def penalty(self, length: Array, size: int) -> Array: ...

    @abstractmethod
    def weight(self, length: Array, size: int) -> Array:
        """The penalty's slope over the length: the precision of the Gaussian that touches."""

    @abstractmethod
    def curvature(self, length: Array, size: int) -> Array:
        """The penalty's second derivative."""

    @abstractmethod
    def log_normaliser(self, scale: Array, size: int) -> Array:
        """What to add to the penalty so that the potential is a probability."""

    @property
    def tilt(self) -> Array:
        """The potential has the further factor exp(tilt · coefficient / scale)."""
        return 0.0

    def check(self) -> None:
        """Refuse parameters, as a user gave them, that make no potential."""
        if not np.all(np.isfinite(self.scale) & np.greater(self.scale, 0)):
            raise UsageError("a potential's scale must be positive")


@dataclass(frozen=True)
class Gaussian(Potential):
    """`scale` is the standard deviation of each real component, in the coefficients' units."""

    def penalty(self, length: Array, size: int) -> Array:
        return length**2 / 2

    def weight(self, length: Array, size: int) -> Array:
        return namespace(length).ones_like(length)

    def curvature(self, length: Array, size: int) -> Array:
        return self.weight(length, size)

    def log_normaliser(self, scale: Array, size: int) -> Array:
        return size * (namespace(scale).log(scale) + math.log(2 * math.pi) / 2)


@dataclass(frozen=True)
class Laplace(Potential):
    """exp(−length / scale), with `scale` in the units of the coefficients."""

    growth = 1

    def penalty(self, length: Array, size: int) -> Array:
        return length

    def weight(self, length: Array, size: int) -> Array:
        return 1 / length

    def curvature(self, length: Array, size: int) -> Array:
        return namespace(length).zeros_like(length)

    def log_normaliser(self, scale: Array, size: int) -> Array:
        sphere = math.log(2) + size / 2 * math.log(math.pi) - math.lgamma(size / 2)
        return size * namespace(scale).log(scale) + sphere + math.lgamma(size)


@dataclass(frozen=True)
class StudentT(Potential):
    """Heavier tails than Laplace's. Not log-concave, so the optimum can depend on the start.

    `scale` is in the units of the coefficients. Fewer `degrees_of_freedom` give heavier tails.
    """

    degrees_of_freedom: float = 3.0

    def penalty(self, length: Array, size: int) -> Array:
        freedom = self.degrees_of_freedom
        return (freedom + size) / 2 * namespace(length).log1p(length**2 / freedom)

    def weight(self, length: Array, size: int) -> Array:
        return (self.degrees_of_freedom + size) / (self.degrees_of_freedom + length**2)

    def curvature(self, length: Array, size: int) -> Array:
        freedom = self.degrees_of_freedom
        return self.weight(length, size) * (freedom - length**2) / (freedom + length**2)

    def log_normaliser(self, scale: Array, size: int) -> Array:
        freedom = self.degrees_of_freedom
        gammas = math.lgamma(freedom / 2) - math.lgamma((freedom + size) / 2)
        return size * (namespace(scale).log(scale) + math.log(freedom * math.pi) / 2) + gammas

    def check(self) -> None:
        super().check()
        if not 0 < self.degrees_of_freedom < math.inf:
            raise UsageError("the degrees of freedom must be positive")


@dataclass(frozen=True)
class Logistic(Potential):
    """1 / (1 + exp(−label · coefficient / scale)), for `labels` of ±1, one a coefficient."""

    labels: Array = 1.0

    def penalty(self, length: Array, size: int) -> Array:
        return namespace(length).logaddexp(length / 2, -length / 2)

    def weight(self, length: Array, size: int) -> Array:
        return namespace(length).tanh(length / 2) / (2 * length)

    def curvature(self, length: Array, size: int) -> Array:
        return (1 - namespace(length).tanh(length / 2) ** 2) / 4

    def log_normaliser(self, scale: Array, size: int) -> Array:
        return namespace(scale).zeros_like(scale)  # the two labels' probabilities add up to one

    @property
    def tilt(self) -> Array:
        return np.divide(self.labels, 2)

    def check(self) -> None:
        super().check()
        if not np.all(np.abs(self.labels) == 1):
            raise UsageError("a logistic potential's labels must be −1 or +1")
