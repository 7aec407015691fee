"""What can be measured next. A candidate is a group of samples that are acquired together."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.devices import HOST
from mrisbl.mri.sampling import MaskedFourier, Sampling
from mrisbl.mri.samplings import samplings_of
from mrisbl.scan import Measurement

# Coil maps and the object's outline tie a line, or a point, to those within so many steps.
REACH = {"lines": 6, "points": 2}
BLUR_WIDTH = 3.0
NEIGHBOURS = 7  # of a shot, itself included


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

    def groups(self, sampling: Any) -> np.ndarray:
        """The candidate, counted from 0, that each of the operator's samples belongs to."""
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
        """Average (contrast, candidate) values over candidates that lie near each other."""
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


@dataclass(frozen=True)
class ShotCandidates(GridCandidates):
    """Spokes or interleaves. `plane` is (shot,), and masks are (contrast, shot, sample)."""

    path: np.ndarray  # (shot, sample, axis)

    @property
    def noun(self) -> str:
        return "shots"

    def groups(self, sampling: Any) -> np.ndarray:
        return sampling.shots

    def similar(self, candidate: int) -> np.ndarray:
        return self._neighbours[candidate]

    def blur(self, values: np.ndarray) -> np.ndarray:
        return values[:, self._neighbours].mean(-1)

    def samplings(self, unit: Measurement, like: Array = HOST) -> list[Sampling]:
        assert unit.trajectory is not None
        wanted = self.completed(unit.taken)[:, None]
        return samplings_of(Measurement.along(unit.trajectory, wanted, unit.counts.shape[1:]), like)

    def spread_evenly(self, count: int, available: np.ndarray) -> np.ndarray:
        """`count` of the `available` shots, each as far as can be from those before it."""
        gaps, order = np.where(available, np.inf, -1), []
        for _ in range(count):
            order.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, np.linalg.norm(self._places - self._places[order[-1]], axis=1))
            gaps[order[-1]] = -1
        return np.array(order, int)

    @cached_property
    def _places(self) -> np.ndarray:
        """Each shot's first two moments, which do not depend on the direction that it runs in."""
        second = self.path.mT @ self.path / self.path.shape[1]
        return np.hstack([self.path.mean(1), second.reshape(self.count, -1)])

    @cached_property
    def _neighbours(self) -> np.ndarray:
        ranks = list(range(1, min(NEIGHBOURS, self.count) + 1))
        return KDTree(self._places).query(self._places, ranks)[1]
