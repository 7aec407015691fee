"""A volume's measured lines, transformed along the readout and kept ready to cut into slabs."""

import math
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.linalg.arrays import central, standard_normal
from mrisbl.linalg.fft import to_image, to_kspace
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.run.readouts import WholeReadouts
from mrisbl.scan import Index, Measurement, Scan

BATCH_BYTES = 1 << 27  # of k-space read at once, unless one coil is larger
SPOOL_BYTES = 1 << 26  # more goes to a temporary file
CENTRE = 24  # samples along each axis that choose the phase reference
QUIETEST = 1e-7  # of the peak. Only simulated air is quieter; it is given noise, to have a scale.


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
        self._lock = threading.Lock()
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
            with _scratch_space():
                self._coils.append((self._file.tell(), lines))
                self._file.write(rows.T.tobytes())
                self._file.flush()

    def cut(self, planes: range) -> np.ndarray:
        """(contrast, coil, x, z, y), transformed back along x if it came as k-space."""
        n_contrasts, _, *plane, length = self._shape
        slab = np.zeros((n_contrasts, len(self._coils), len(planes), *plane), np.complex64)
        for coil, (offset, (contrast, z, y)) in enumerate(self._coils):
            rows = np.empty((len(planes), len(contrast)), np.complex64)
            with self._lock:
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
        self._phase_reference = phase_reference(np.concatenate(centres, axis=1))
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
        return Measurement(kspace, counts, calibration, maps, self._phase_reference)


@contextmanager
def _scratch_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot keep the volume in {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to a place with more room"
        ) from error
