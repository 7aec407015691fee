"""A raw file's non-Cartesian readouts, each of which is one shot."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.formats.axes import canonical
from mrisbl.formats.limits import check_backed, check_sizes
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.scanners.readouts import Encoding, Readouts, blocks, groups, occurrences
from mrisbl.formats.shots import follow_stored
from mrisbl.formats.source import Source
from mrisbl.formats.trajectory import unit_sizes, with_trajectory
from mrisbl.scan import Geometry, Index, Measurement

MOST_OBLONG = 1.5  # of a pixel; beyond it, the header's y is more likely a count of shots


def read_shots(
    raw: Readouts,
    units: dict[Index, np.ndarray],
    contrasts: np.ndarray,
    described: Source,
    options: ReadOptions,
) -> Source:
    """`units` has each unit's rows of the table. `described` has all but the samples and sizes."""
    table, n_contrasts = raw.table, described.sizes.get("contrast", 1)
    n_shots = max(int(np.bincount(contrasts[rows]).max()) for rows in units.values())
    n_samples = max(int(table["samples"][rows].max()) for rows in units.values())
    outer = {axis: n for axis, n in described.sizes.items() if axis not in "zyx"}
    check_sizes({**outer, "shot": n_shots, "sample": n_samples})
    sizes = canonical({**outer, "y": n_shots, "x": n_samples})
    check_backed(8 * int(np.prod(list(sizes.values()), dtype=float)), raw.path.stat().st_size)

    def gather(index: Index, fetch: Callable, depth: int, dtype: type) -> np.ndarray:
        """(contrast, depth, shot, sample), zero where a shot is missing, short or discarded."""
        result: np.ndarray = np.zeros((n_contrasts, depth, n_shots, n_samples), dtype)
        rows = units.get(index, np.zeros(0, int))
        own, shots = table[rows], occurrences(contrasts[rows])
        shapes = [own[name] for name in ("samples", "discard_pre", "discard_post")]
        for group in groups(np.arange(len(rows)), shapes):
            first = own[group[0]]
            kept = slice(first["discard_pre"], first["samples"] - first["discard_post"])
            for block in blocks(own, group):
                values = fetch(rows[block])[..., kept]
                result[contrasts[rows[block]], :, shots[block], kept] = values
        return result

    def read(index: Index, coils: slice) -> Measurement:
        depth = len(range(sizes["coil"])[coils])
        kspace = gather(index, lambda rows: raw.fetch(rows, coils), depth, np.complex64)
        return Measurement(kspace, np.ones(kspace[:, 0].shape, np.uint16))

    source = replace(described, sizes=sizes, read=read, stored_axes={a: a for a in sizes})
    matrix = _stated_matrix(raw.encoding)
    if options.matrix and options.matrix != matrix:
        source, matrix = replace(source, geometry=Geometry(), crop=None), options.matrix
    if options.trajectory or raw.fetch_trajectory is None:
        return follow_stored(source, None, matrix, options)
    fetch_trajectory, scales = raw.fetch_trajectory, unit_sizes(options.trajectory_units, matrix)

    def coordinates(rows: np.ndarray) -> np.ndarray:
        """Stored as x, y and then z or, in a plane, density weights. A stack has no z stored."""
        stored = fetch_trajectory(rows)[:, : len(scales)]
        if stored.shape[1] < len(scales):
            heights = table["partition"][rows] / raw.encoding.matrix[0] / scales[0]
            stored = np.insert(stored, 2, heights[:, None], axis=1)
        return stored[:, ::-1]

    def points(index: Index) -> np.ndarray:
        return np.moveaxis(gather(index, coordinates, len(scales), float), 1, -1)

    if len(scales) == 2 and raw.encoding.matrix[0] > 1:
        raise UsageError("the scan is 3-D; give --matrix NZ,NY,NX")
    return with_trajectory(source, points, options.trajectory_units, matrix)


def _stated_matrix(encoding: Encoding) -> tuple[int, ...] | None:
    height, width = (np.array(encoding.field_of_view) / encoding.matrix)[1:]
    if min(encoding.matrix[1:]) < 2 or max(height, width) > MOST_OBLONG * min(height, width):
        return None
    return encoding.matrix[encoding.matrix[0] == 1 :]
