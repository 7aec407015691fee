"""What can be measured next. A candidate is a group of samples that are acquired together."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.ndimage import gaussian_filter

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.devices import HOST
from mrisbl.mri.sampling import MaskedFourier, Sampling
from mrisbl.scan import Measurement

# Coil maps and the object's outline tie a line, or a point, to those within so many steps.
REACH = {"lines": 6, "points": 2}
BLUR_WIDTH = 3.0


class Candidates(Protocol):
    """How the samples of one kind of sampling operator group. Candidates count from 0."""

    @property
    def count(self) -> int: ...

    def groups(self, sampling: Any) -> np.ndarray:
        """The candidate that each of the operator's samples belongs to."""

    def similar(self, candidate: int) -> np.ndarray:
        """The candidates that would tell much the same as this one, itself among them."""

    def blur(self, values: np.ndarray) -> np.ndarray:
        """Average (contrast, candidate) values over candidates that lie near each other."""


@dataclass(frozen=True)
class GridCandidates:
    """Each point of `plane`, the grid's first axes, with all the samples along the others."""

    plane: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.plane)

    @property
    def noun(self) -> str:
        return "lines" if len(self.plane) == 1 else "points"

    def groups(self, sampling: MaskedFourier) -> np.ndarray:
        return sampling.centred_positions // (math.prod(sampling.input_shape) // self.count)

    def similar(self, candidate: int) -> np.ndarray:
        """Its neighbours, and their mirror images, which a known phase makes redundant."""
        reach = REACH[self.noun]
        place = np.array(np.unravel_index(candidate, self.plane))
        steps = np.indices((2 * reach + 1,) * len(self.plane)).reshape(len(self.plane), -1) - reach
        mirrored = np.array(self.plane) // 2 * 2 - place
        places = np.hstack([place[:, None] + steps, mirrored[:, None] + steps])
        return np.ravel_multi_index(tuple(places), self.plane, mode="wrap")

    def blur(self, values: np.ndarray) -> np.ndarray:
        planes = values.reshape(-1, *self.plane)
        return gaussian_filter(planes, BLUR_WIDTH, axes=range(1, planes.ndim)).reshape(values.shape)

    def covered(self, mask: np.ndarray) -> np.ndarray:
        """(contrast, candidate): which have samples in a (contrast, *grid) mask."""
        return mask.reshape(len(mask), self.count, -1).max(-1)

    def spread(self, chosen: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
        """The (contrast, *grid) mask of a (contrast, candidate) choice."""
        return chosen.repeat(math.prod(grid) // self.count, axis=-1).reshape(-1, *grid)

    def samplings(self, unit: Measurement, like: Array = HOST) -> list[Sampling]:
        """Of each contrast, once all candidates are measured."""
        return [MaskedFourier(counts, like) for counts in self.completed(unit.counts)]

    def completed(self, counts: np.ndarray) -> np.ndarray:
        """(contrast, *grid) counts, with the other candidates read once, as far as any was read."""
        readouts = counts.reshape(len(counts), self.count, -1)
        extent = readouts.any(1, keepdims=True)
        return np.where(readouts.any(-1, keepdims=True), readouts, extent).reshape(counts.shape)
