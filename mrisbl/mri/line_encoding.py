"""Fewer FFTs where whole lines are measured.

Each column of the image is then a problem of its own, and the coils' maps along one column span
few directions (as in geometric coil compression; Zhang et al., 2013). EᴴE needs only those.
The data keep all their coils, so the noise among them can still be learned.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mrisbl.linalg.arrays import Array, leading, namespace, squared_magnitude, to_device, to_host
from mrisbl.linalg.dispatch import is_on_host
from mrisbl.linalg.fft import filtered
from mrisbl.linalg.stencil import blur
from mrisbl.mri.coils import CoilMaps
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.sampling import MaskedFourier, Sampling
from mrisbl.mri.virtual_coils import FEWEST_COILS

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

    @cached_property
    def _narrow(self) -> Encoding:
        return Encoding(CoilMaps(self.core), self.samplings)

    @cached_property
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


DROPPED_ENERGY = 1.0  # as a share of the noise's
IN_ONE_COLUMN = 2.0  # the same at most in any column, such as one with a bright spot
BRIGHTNESS_WIDTH = 4.0  # pixels
STRIDE = 3  # maps are smooth, so some of their rows show their span


def with_narrow_columns(likelihood: CoilLikelihood) -> CoilLikelihood:
    """Unchanged without whole lines of one plane, or with a second set of maps, which is faint."""
    encoding, n_coils = likelihood.encoding, likelihood.data.shape[1]
    is_plain = len(encoding.grid) == 2 and len(encoding.coils.sets) == 1
    if not (is_plain and has_whole_lines(encoding.samplings) and n_coils > FEWEST_COILS):
        return likelihood
    energies, directions = np.linalg.eigh(_signal_over_noise(likelihood))
    dropped_shares = np.cumsum(energies, axis=1) * len(energies)  # of each column's noise
    is_needed = (dropped_shares.mean(0) > DROPPED_ENERGY) | (dropped_shares.max(0) > IN_ONE_COLUMN)
    rank = max(int(is_needed.sum()), FEWEST_COILS)
    if rank == n_coils:
        return likelihood
    bases, maps = directions[..., -rank:], encoding.coils.sets[0].maps
    narrow = LineEncoding(bases, mixed_by_column(bases.conj().mT, maps), encoding.samplings)
    # What the dropped directions hold of the image would otherwise be taken for noise.
    rest = Encoding(CoilMaps(maps - narrow.coils.sets[0].maps), encoding.samplings)
    dropped = rest.forward(likelihood.first_image)
    return likelihood.remeasured(narrow, likelihood.samples - dropped)


def _signal_over_noise(likelihood: CoilLikelihood) -> np.ndarray:
    """(x, coil, coil): each column's energy in the samples, over that of all their noise."""
    xp, maps = namespace(likelihood.data), likelihood.operator.coils.sets[0].maps
    levels = leading(likelihood.noise_variance, maps)
    power = xp.sum(squared_magnitude(likelihood.first_image) / levels, axis=0)
    seen = to_host(maps[:, ::STRIDE, :] * xp.sqrt(blur(power, BRIGHTNESS_WIDTH, 2)[::STRIDE, :]))
    columns = np.ascontiguousarray(seen.transpose(2, 0, 1))
    return columns @ columns.conj().mT * (STRIDE / likelihood.sample_counts.sum())
