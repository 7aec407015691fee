"""The spokes or interleaves of a trajectory as candidates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.devices import HOST
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.sampling import Sampling
from mrisbl.mri.samplings import samplings_of
from mrisbl.scan import Measurement

NEIGHBOURS = 7


@dataclass(frozen=True)
class ShotCandidates(GridCandidates):
    """`plane` is (shot,), and masks are (contrast, shot, sample)."""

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
