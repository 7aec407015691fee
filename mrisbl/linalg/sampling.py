"""What every way of sampling k-space offers."""

from abc import abstractmethod
from typing import Self

import numpy as np

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.operator import Operator


class Sampling(Operator):
    """From an image to a flat list of k-space samples that all have the same noise."""

    density: Array  # samples at each frequency of the grid, with the origin in the corner
    frequencies: np.ndarray  # (axis, sample), in cycles for each field of view
    roots: np.ndarray  # (sample,) the weight that evens out the noise; 0 if left out
    is_cartesian = True

    @property
    def compensation(self) -> np.ndarray:
        """(sample,) weights, at most 1, under which no frequency counts more than once."""
        return 1 / np.maximum(self.roots**2, 1)

    @abstractmethod
    def measured(self, kspace: np.ndarray) -> np.ndarray:
        """One contrast of a Measurement's k-space, weighted and ordered as `forward` gives it."""

    @abstractmethod
    def normal(self, x: Array, overwrite: bool = False) -> Array:
        """With `overwrite`, x may be destroyed."""

    @abstractmethod
    def readouts(self) -> np.ndarray:
        """A number for each sample, equal among those that the scanner takes together."""

    @abstractmethod
    def only(self, kept: np.ndarray) -> Self:
        """The same list of samples, in which those not `kept` are always zero."""
