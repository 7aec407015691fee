"""Sort Cartesian readouts onto a (z, y, x) grid, averaging those of one phase encoding."""

import functools
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.scanners.readouts import Encoding, Readouts, blocks, groups, occurrences

SHAPE_COLUMNS = ("samples", "discard_pre", "discard_post", "reversed")
SPARE_SAMPLES = 2  # by which a readout may overhang its matrix


class ReadoutSorter:
    def __init__(self, raw: Readouts, table: np.ndarray, matrix: tuple[int, int, int]) -> None:
        self._fetch, self._table, self._matrix = raw.fetch, table, matrix
        self._starts = _readout_starts(table, matrix[2])
        self._places = np.stack([table["partition"], table["line"]])
        separate = table["calibration"] & ~table["image"]
        for offsets in self._places if separate.any() else ():
            # A separate ACS scan may count lines its own way; the maps do not need its centre.
            low, high = offsets[separate].min(), offsets[separate].max()
            offsets[separate] -= 0 if low <= 0 <= high else (low + high + 1) // 2
        self._places += np.array(matrix[:2])[:, None] // 2
        self._cached = functools.lru_cache(maxsize=1)(self._calibration)

    def average(
        self, rows: np.ndarray, contrasts: np.ndarray, n_contrasts: int, coils: range
    ) -> tuple[np.ndarray, np.ndarray]:
        """(contrast, coil, z, y, x) k-space, and how many readouts each sample averages."""
        kspace = np.zeros((n_contrasts, len(coils), *self._matrix), np.complex64)
        counts = np.zeros((n_contrasts, *self._matrix), np.uint16)
        c, (z, y), starts = contrasts, self._places[:, rows], self._starts[rows]
        table = self._table[rows]
        # Indexed addition skips repeats, so each repeat of a line is a pass of its own.
        passes = occurrences((c * self._matrix[0] + z) * self._matrix[1] + y)
        inside = np.flatnonzero((z >= 0) & (z < self._matrix[0]) & (y >= 0) & (y < self._matrix[1]))
        with np.errstate(invalid="ignore", over="ignore"):  # checked once the mask is applied
            for group in groups(inside, [passes, starts, *(table[n] for n in SHAPE_COLUMNS)]):
                taken, x = self._span(table[group[0]], starts[group[0]])
                for block in blocks(table, group):
                    data = self._fetch(rows[block], slice(coils.start, coils.stop))
                    data = data[..., ::-1] if table["reversed"][block[0]] else data
                    kspace[c[block], :, z[block], y[block], x] += data[..., taken]
                    counts[c[block], z[block], y[block], x] += 1
            if counts.max() > 1:
                kspace /= counts.clip(1)[:, None]
        return kspace, counts

    def calibration(self, rows: np.ndarray, coils: range) -> np.ndarray:
        """(coil, z, y, x). The frames of a slice often share one scan, which is read once."""
        return self._cached(rows.tobytes(), coils).copy()

    def _calibration(self, packed_rows: bytes, coils: range) -> np.ndarray:
        rows = np.frombuffer(packed_rows, np.intp)
        return self.average(rows, np.zeros_like(rows), 1, coils)[0][0]

    def _span(self, row: np.void, start: int) -> tuple[slice, slice]:
        """The samples that are kept of a readout in forward order, and where they land."""
        before, after = (row["discard_pre"], row["discard_post"])[:: -1 if row["reversed"] else 1]
        first = max(before, -start)
        last = max(first, min(row["samples"] - after, self._matrix[2] - start))
        return slice(first, last), slice(start + first, start + last)


def fit_matrix(encoding: Encoding, table: np.ndarray) -> Encoding:
    """Scanners measure a line or two past the matrix; the grid grows to hold them."""
    matrix = list(encoding.matrix)
    for axis, name in enumerate(("partition", "line")):
        low, high, size = int(table[name].min()), int(table[name].max()), matrix[axis]
        needed = max(-2 * low, 2 * high + 1)
        if needed > size + (size > 1) * max(2, size // 8):
            raise DataError(
                f"its {name}s run from {low} to {high} about the centre, which does not fit a "
                f"matrix of {size}; correct the matrix or the centre in its header"
            )
        matrix[axis] = max(size, needed)
    return replace(encoding, matrix=(matrix[0], matrix[1], matrix[2]))


def _readout_starts(table: np.ndarray, size: int) -> np.ndarray:
    """The x at which each row's first sample lands, once a reversed row is flipped."""
    samples, stated, backward = table["samples"], table["centre_sample"], table["reversed"]
    usable = samples - table["discard_pre"] - table["discard_post"]
    # Some writers count a reversed readout's centre as stored, and some as flipped or one off.
    centre = samples - 1 - stated
    for known in (size // 2, np.unique(stated[table["image"] & ~backward])):  # the last match wins
        for other in (stated, samples - stated, samples - 1 - stated):
            centre = np.where(np.isin(other, known), other, centre)
    starts = size // 2 - np.where(backward, centre, stated)
    before = np.where(backward, table["discard_post"], table["discard_pre"])
    starts = np.where((stated == 0) & (usable == size), -before, starts)  # the centre was not set
    overhang = np.maximum(-(starts + before), starts + before + usable - size)
    if ((overhang > max(SPARE_SAMPLES, size // 8)) | (usable < 1))[table["image"]].any():
        raise DataError(
            f"its readouts do not fit a matrix of {size} about their centre sample; "
            "correct the matrix or the centre in its header"
        )
    return starts
