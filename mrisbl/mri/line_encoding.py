"""Fewer FFTs where whole lines are measured.

Each column of the image is then a problem of its own, and the coils' maps along one column span
few directions (as in geometric coil compression; Zhang et al., 2013). EᴴE needs only those.
The data keep all their coils, so the noise among them can still be learned.
"""

from collections.abc import Sequence

import numpy as np

from mrisbl.linalg.arrays import Array, to_device
from mrisbl.linalg.coils import CoilMaps
from mrisbl.linalg.cores import cached
from mrisbl.linalg.dispatch import is_on_host
from mrisbl.linalg.fft import filtered
from mrisbl.linalg.fourier import MaskedFourier
from mrisbl.linalg.sampling import Sampling
from mrisbl.mri.encoding import Encoding

STRIP_PIXELS = 48_000  # at most, so that a coil's strip and the FFT's own copy stay in cache


def has_whole_lines(samplings: Sequence[Sampling]) -> bool:
    return all(isinstance(s, MaskedFourier) and s.varying in ([], [-2]) for s in samplings)


class LineEncoding(Encoding):
    """In column x the maps are `bases[x]`, (coil, direction) and orthonormal, times `core`."""

    def __init__(self, bases: np.ndarray, core: Array, samplings: Sequence[Sampling]) -> None:
        super().__init__(CoilMaps(mixed_by_column(bases, core)), samplings)
        self.bases, self.core = bases, core

    def mixed(self, matrix: np.ndarray) -> Encoding:
        bases, turns = np.linalg.qr(matrix @ self.bases)
        return LineEncoding(bases, mixed_by_column(turns, self.core), self.samplings)

    def sampled(self, samplings: Sequence[Sampling]) -> Encoding:
        if has_whole_lines(samplings):
            return LineEncoding(self.bases, self.core, samplings)
        return super().sampled(samplings)

    def normal(self, x: Array) -> Array:
        if not is_on_host(x):
            return self._narrow.normal(x)
        result = np.empty_like(x)
        for columns, maps, filters in self._strips:
            for contrast, gains in enumerate(filters):
                images = maps.forward(x[..., contrast, :, columns])
                result[..., contrast, :, columns] = maps.adjoint(
                    filtered(images, gains, [-2], True)
                )
        return result

    @cached
    def _narrow(self) -> Encoding:
        return Encoding(CoilMaps(self.core), self.samplings)

    @cached
    def _strips(self) -> list[tuple[slice, CoilMaps, list[np.ndarray]]]:
        height, width = self.grid
        while height * width > STRIP_PIXELS and width % 2 == 0:
            width //= 2
        filters = [s.density[:, :width].astype(self.core.dtype) for s in self.samplings]
        strips = [slice(start, start + width) for start in range(0, self.grid[1], width)]
        return [(strip, CoilMaps(self.core[..., strip].copy()), filters) for strip in strips]


def mixed_by_column(matrices: np.ndarray, maps: Array) -> Array:
    """Multiply the coils of (coil, y, x) by (x, row, coil) matrices."""
    columns = to_device(np.ascontiguousarray(matrices.T[:, :, None]), maps, maps.dtype)
    total = columns[0, ...] * maps[0, ...]
    for coil in range(1, maps.shape[0]):
        total += columns[coil, ...] * maps[coil, ...]
    return total
