"""Fewer FFTs where whole lines are measured.

Each column of the image is then a problem of its own, and the coils' maps along one column span
few directions (as in geometric coil compression; Zhang et al., 2013). Only those are transformed.
The data keep all their coils, so the noise among them can still be learned.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from mrisbl.linalg.arrays import Array, beside
from mrisbl.linalg.coils import CoilMaps
from mrisbl.linalg.fourier import MaskedFourier
from mrisbl.linalg.sampling import Sampling
from mrisbl.recon.encoding import Encoding


def has_whole_lines(samplings: Sequence[Sampling]) -> bool:
    return all(isinstance(s, MaskedFourier) and s.late and -1 not in s.varying for s in samplings)


class LineEncoding(Encoding):
    """In column x the maps are `bases[x]`, (coil, direction) and orthonormal, times `coils`."""

    def __init__(self, bases: np.ndarray, coils: CoilMaps, samplings: Sequence[Sampling]) -> None:
        super().__init__(coils, samplings)
        self.bases, self.maps = bases, coils.maps
        self.output_shape = (len(samplings), bases.shape[1], max(self.lengths))
        self._spread, self._collect = (mixer(b, coils.maps) for b in (bases, bases.conj().mT))

    def mixed(self, matrix: np.ndarray) -> Encoding:
        bases, turns = np.linalg.qr(matrix @ self.bases)
        return LineEncoding(bases, CoilMaps(mixer(turns, self.maps)(self.maps)), self.samplings)

    def sampled(self, samplings: Sequence[Sampling]) -> Encoding:
        if has_whole_lines(samplings):
            return LineEncoding(self.bases, self.coils.sets[0], samplings)
        return Encoding(CoilMaps(self._spread(self.maps)), samplings)

    def _measure(self, sampling: Sampling, images: Array) -> Array:
        return cast(MaskedFourier, sampling).forward(images, self._spread)

    def _return(self, sampling: Sampling, samples: Array) -> Array:
        return cast(MaskedFourier, sampling).adjoint(samples, self._collect)


def mixer(matrices: np.ndarray, like: Array) -> Callable[[Array], Array]:
    """Multiplies the coils of (..., coil, line, x) by (x, row, coil) matrices."""
    columns = np.ascontiguousarray(matrices.T[:, :, None])
    return partial(_mix, beside(columns, like, like.dtype))


def _mix(columns: Array, lines: Array) -> Array:
    total = columns[0, ...] * lines[..., :1, :, :]
    for k in range(1, columns.shape[0]):
        total += columns[k, ...] * lines[..., k : k + 1, :, :]
    return total
