"""A Cartesian volume as overlapping slabs of (z, y) planes.

Whole readouts along x can be transformed before anything is solved. In that hybrid space the planes
are independent but for the prior, so a few planes of overlap let each slab be solved alone.
"""

import math
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrisbl.errors import DataError, scratch_space
from mrisbl.linalg.arrays import central, standard_normal
from mrisbl.linalg.fft import to_image, to_kspace
from mrisbl.mri.coil_maps import FEWEST_PARTITIONS
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.scan import Index, Measurement, Reconstruction, Scan

# Planes that are solved and dropped on each side, because the prior joins a slab's two ends.
# Thin slabs make do with one. An asymmetric echo spreads each plane over its neighbours.
MARGIN, ASYMMETRIC_MARGIN = 2, 3
# The thickness follows the scan alone, so that results do not depend on the machine.
VOXELS = 1_700_000  # of all contrasts together
THINNEST, THICKEST = 12, 40
BATCH_BYTES = 1 << 27  # of k-space read at once, unless one coil is larger
SPOOL_BYTES = 1 << 26  # more goes to a temporary file
CENTRE = 24  # samples along each axis that choose the phase reference
QUIETEST = 1e-7  # of the peak. Only simulated air is quieter; it is given noise, to have a scale.


@dataclass(frozen=True)
class Slab:
    solved: range  # planes along x; they run past the volume's ends, and wrap around
    kept: range

    @property
    def middle(self) -> int:
        return self.kept[len(self.kept) // 2]

    def turned_back(self, result: Reconstruction) -> Reconstruction:
        """From the solver's (x, z, y) to the kept planes as (z, y, x)."""
        start = self.kept.start - self.solved.start
        changes: dict = {
            name: np.moveaxis(array, -3, -1)[..., start : start + len(self.kept)]
            for name, array in vars(result).items()
            if isinstance(array, np.ndarray)
        }
        return replace(result, **changes)


def cut_slabs(
    grid: tuple[int, ...], n_contrasts: int, planes: range, asymmetric: bool = False
) -> list[Slab]:
    """Slabs of like size that keep each of `planes` once."""
    fitting = VOXELS // (n_contrasts * math.prod(grid[:-1]))
    most = min(max(fitting, THINNEST * (1 + asymmetric)), THICKEST) // 2 * 2
    margin = ASYMMETRIC_MARGIN if asymmetric else min(MARGIN, most // THINNEST)
    if grid[-1] <= most:
        return [Slab(range(grid[-1]), planes)]
    count = math.ceil(len(planes) / (most - 2 * margin))
    width = 2 * math.ceil(len(planes) / count / 2)
    starts = range(0, len(planes), width)
    parts = [planes[start : start + width] for start in starts]
    return [Slab(range(p.start - margin, p.start + width + margin), p) for p in parts]


def slabs_of(scan: Scan, index: Index) -> list[Slab]:
    """None for 2-D, thin or non-Cartesian scans, or where gaps along x tie all planes together.

    One coil usually shows that there are no gaps, but its own zeros can look like some.
    """
    if len(scan.grid) != 3 or scan.shots or not scan.read_coils:
        return []
    if scan.grid[0] < FEWEST_PARTITIONS:
        return []
    kept = central(scan.grid, scan.image_shape)[-1]
    counts = np.zeros(1, np.uint16)
    for coil in coil_batches(scan, index, 1):
        counts = np.maximum(counts, coil.counts)
        if counts.any() and (readouts := WholeReadouts.of(counts)):
            return cut_slabs(
                scan.grid, len(counts), range(kept.start, kept.stop), readouts.are_partial
            )
    return []


@dataclass(frozen=True)
class WholeReadouts:
    """The sampling of a volume whose every readout is one unbroken run along x.

    Each array is (contrast, z, y).
    """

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


def coil_bytes(scan: Scan) -> int:
    return 8 * scan.sizes.get("contrast", 1) * math.prod(scan.grid)


def coils_per_batch(scan: Scan) -> int:
    return min(max(BATCH_BYTES // coil_bytes(scan), 1), scan.sizes.get("coil", 1))


def coil_batches(scan: Scan, index: Index, size: int) -> Iterator[Measurement]:
    assert scan.read_coils
    for first in range(0, scan.sizes.get("coil", 1), size):
        yield scan.read_coils(index, slice(first, first + size))


class Planes:
    """A (contrast, coil, z, y, x) array that is stored by coils and read by planes along x."""

    def __init__(self, in_kspace: bool) -> None:
        self._in_kspace = in_kspace
        self._file = tempfile.SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._coils: list[tuple[int, tuple[np.ndarray, ...]]] = []  # offsets, and stored lines
        self._peaks = np.zeros(1, np.float32)

    def __bool__(self) -> bool:
        return bool(self._coils)

    def append(self, values: np.ndarray) -> None:
        self._shape = values.shape
        lines = np.nonzero(values.any((1, -1)))
        for coil in np.unstack(values, axis=1):
            rows = to_image(coil[lines], [-1]) if self._in_kspace else coil[lines]
            peaks = np.zeros(len(values), np.float32)
            np.maximum.at(peaks, lines[0], abs(rows).max(1))
            self._peaks = np.maximum(self._peaks, peaks)
            with scratch_space("the volume"):
                self._coils.append((self._file.tell(), lines))
                self._file.write(rows.T.tobytes())
                self._file.flush()

    def cut(self, planes: range) -> np.ndarray:
        """(contrast, coil, x, z, y), transformed back along x if it came as k-space."""
        n_contrasts, _, *plane, length = self._shape
        slab = np.zeros((n_contrasts, len(self._coils), len(planes), *plane), np.complex64)
        for coil, (offset, (contrast, z, y)) in enumerate(self._coils):
            rows = np.empty((len(planes), len(contrast)), np.complex64)
            for x, row in zip(planes, rows, strict=True):
                self._file.seek(offset + x % length * row.nbytes)
                self._file.readinto(row.view(np.uint8).data)
            if self._in_kspace:
                rows = to_kspace(self._audible(rows, contrast, coil), [0])
            slab[contrast, coil, :, z, y] = rows.T
        return slab

    def _audible(self, rows: np.ndarray, contrast: np.ndarray, seed: int) -> np.ndarray:
        floor = QUIETEST * self._peaks[contrast]
        quiet = (abs(rows) < floor).all(1)
        noise = standard_normal(np.random.default_rng(seed), rows[quiet].shape, rows)
        rows[quiet] = floor * noise
        return rows


class HybridVolume:
    """A volume's measured lines, transformed along the readout and ready to cut into slabs."""

    def __init__(self, scan: Scan, index: Index) -> None:
        self._kspace, self._calibration = Planes(in_kspace=True), Planes(in_kspace=True)
        self._maps = Planes(in_kspace=False)
        counts, centres = np.zeros(1, np.uint16), []
        centre = central(scan.grid, tuple(min(size, CENTRE) for size in scan.grid))
        for batch in coil_batches(scan, index, coils_per_batch(scan)):
            counts = np.maximum(counts, batch.counts)
            centres.append(batch.kspace[centre].copy())
            self._kspace.append(batch.kspace)
            if batch.calibration is not None:
                self._calibration.append(batch.calibration[None])
            if batch.maps is not None:
                self._maps.append(batch.maps[None])
            del batch
        if (readouts := WholeReadouts.of(counts)) is None:
            raise DataError(
                "its readouts have gaps along x, unlike the first volume's; reconstruct it apart"
            )
        self.readouts = readouts
        self.centre = np.concatenate(centres, axis=1)  # of k-space, (contrast, coil, z, y, x)
        self._fullest = int(np.count_nonzero(counts[centre], (1, 2, 3)).argmax())

    def slab(self, planes: range) -> Measurement:
        """On the grid (x, z, y).

        Beyond an asymmetric echo, k-space keeps what cutting leaked there, but does not count it.
        """
        kspace, counts = self._kspace.cut(planes), self.readouts.counts(len(planes))
        maps = self._maps.cut(planes)[0] if self._maps else None
        calibration = self._calibration.cut(planes)[0] if self._calibration else None
        if calibration is None and np.diff(counts, axis=1).any():
            calibration = kspace[self._fullest]  # has every x, so calibrates plane by plane
        return Measurement(kspace, counts, calibration, maps, phase_reference(self.centre))
