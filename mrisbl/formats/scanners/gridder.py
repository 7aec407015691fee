"""Put readouts on a (z, y, x) grid, averaging those that coincide."""

import functools

import numpy as np

from mrisbl.formats.scanners.placement import readout_starts
from mrisbl.formats.scanners.readouts import Readouts, blocks, groups, occurrences

SHAPE_COLUMNS = ("samples", "discard_pre", "discard_post", "reversed")


class Gridder:
    def __init__(self, raw: Readouts, table: np.ndarray, matrix: tuple[int, int, int]) -> None:
        self._fetch, self._table, self._matrix = raw.fetch, table, matrix
        self._starts = readout_starts(table, matrix[2])
        self._places = np.stack([table["partition"], table["line"]])
        separate = table["calibration"] & ~table["image"]
        for offsets in self._places if separate.any() else ():
            # A separate scan may count lines its own way; coil maps do not depend on its centre.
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
