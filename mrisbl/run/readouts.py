"""The sampling of a volume whose every readout is one unbroken run along x."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class WholeReadouts:
    """Each array is (contrast, z, y)."""

    length: int
    starts: np.ndarray
    stops: np.ndarray
    averages: np.ndarray  # 0 for a line that was not measured

    @classmethod
    def of(cls, counts: np.ndarray) -> Self | None:
        """None if a readout has gaps, or was averaged unevenly."""
        averages, length = counts.max(-1), counts.shape[-1]
        starts = counts.argmax(-1)
        stops = starts + np.count_nonzero(counts, -1)
        readouts = cls(length, starts, stops, averages)
        pairs = zip(readouts.mask(), averages, counts, strict=True)
        return readouts if all((m * a[..., None] == c).all() for m, a, c in pairs) else None

    @property
    def sampled_fraction(self) -> float:
        return float(np.mean(self.stops - self.starts)) / self.length

    @property
    def are_partial(self) -> bool:
        return bool(np.any((self.stops - self.starts)[self.averages > 0] < self.length))

    def mask(self) -> np.ndarray:
        return _runs(self.starts, self.stops, self.length)

    def counts(self, thickness: int) -> np.ndarray:
        """(contrast, x, z, y), in a slab's coarser k-space, where a sample spans several."""
        keys, kinds = np.unique(self.starts * (self.length + 1) + self.stops, return_inverse=True)
        frequencies = (np.arange(self.length) - self.length // 2) * thickness / self.length
        nearest = (np.floor(frequencies + 0.5) + thickness // 2) % thickness
        spans = nearest[:, None] == np.arange(thickness)
        lacking = ~_runs(*np.divmod(keys, self.length + 1), self.length) @ spans
        measured = ~lacking[kinds]
        return np.ascontiguousarray(np.moveaxis(measured * self.averages[..., None], -1, 1))


def _runs(starts: np.ndarray, stops: np.ndarray, length: int) -> np.ndarray:
    places = np.arange(length)
    return (places >= starts[..., None]) & (places < stops[..., None])
