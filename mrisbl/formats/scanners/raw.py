"""Open a raw file, whatever its vendor: group its readouts into slices and contrasts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.formats.arrays import RAW_FORMATS, detect, split_name
from mrisbl.formats.axes import canonical, encoded_names
from mrisbl.formats.files import reading
from mrisbl.formats.limits import check_backed, check_sizes
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.scanners import ismrmrd, placement, readouts
from mrisbl.formats.scanners.noise_scan import noise_covariance
from mrisbl.formats.scanners.readouts import (
    Encoding,
    Readouts,
    blocks,
    group_numbers,
    groups,
    occurrences,
)
from mrisbl.formats.scanners.sorter import ReadoutSorter, fit_matrix
from mrisbl.formats.source import Source
from mrisbl.formats.trajectory import follow_stored, unit_sizes, with_trajectory
from mrisbl.scan import ENCODED_AXES, STACK_AXES, Geometry, Index, Measurement

MOST_OBLONG = 1.5  # of a pixel; beyond it, the header's y is more likely a count of shots


def read_readouts(path: Path, name: str | None) -> Readouts:
    kind = detect(path)
    with reading(path):
        if kind not in RAW_FORMATS:
            raise UsageError("not an ISMRMRD or Siemens file; give arrays of noise to --noise")
        if kind == "ismrmrd":
            return ismrmrd.read_readouts(path, name)
        from mrisbl.formats.scanners import twix  # needs an extra

        return twix.read_readouts(path, name)


def open_source(path: Path, options: ReadOptions) -> Source:
    if options.axes or options.imaginary or options.phase:
        raise UsageError("raw data describe themselves; drop --axes, --imaginary and --phase")
    raw = read_readouts(path, options.dataset)
    table, role_notes = readouts.settle_roles(raw.table, raw.calibration_mode)
    rows = np.flatnonzero(table["image"])
    imaging = table[rows]
    contrasts = np.zeros(len(table), int)
    if raw.is_cartesian:
        contrasts[rows], contrast_notes = readouts.number_contrasts(imaging, options.repeats)
        encoding = fit_matrix(raw.encoding, imaging)
    else:  # counters need not tell shots apart, and an average is one more shot
        contrasts[rows], contrast_notes = group_numbers([imaging["set"], imaging["echo"]]), ()
        encoding = raw.encoding

    numbers = {axis: group_numbers([imaging[axis]]) for axis in STACK_AXES}
    slices = imaging[np.unique(numbers["slice"], return_index=True)[1]]
    order = placement.spatial_order(slices)
    numbers["slice"] = np.argsort(order)[numbers["slice"]]
    numbers["contrast"] = contrasts[rows]
    sizes = {axis: int(values.max()) + 1 for axis, values in numbers.items() if values.any()}
    sizes["coil"] = int(imaging["coils"][0])
    sizes |= {a: n for a, n in zip(ENCODED_AXES, encoding.matrix, strict=True) if a != "z" or n > 1}
    sizes = canonical(sizes)
    check_sizes(sizes)
    check_backed(8 * int(np.prod(list(sizes.values()), dtype=float)), path.stat().st_size)
    if len(encoded := encoded_names(sizes)) != 2 + ("z" in sizes):
        raise UsageError("its matrix has one line; 1-D encoding is not supported")
    grid = encoding.matrix[-len(encoded) :]

    stack = [numbers[axis] for axis in STACK_AXES if axis in sizes]
    units = {
        tuple(int(values[group[0]]) for values in stack): rows[group]
        for group in groups(np.arange(len(rows)), [numbers[axis] for axis in STACK_AXES])
    }
    references = {
        int(table["slice"][group[0]]): group
        for group in groups(np.flatnonzero(table["calibration"]), [table["slice"]])
    }
    sorter = ReadoutSorter(raw, table, encoding.matrix) if raw.is_cartesian else None

    def read(index: Index, coils: slice) -> Measurement:
        assert sorter is not None
        own, n_contrasts = units.get(index, rows[:0]), sizes.get("contrast", 1)
        kept = range(sizes["coil"])[coils]
        kspace, counts = sorter.average(own, contrasts[own], n_contrasts, kept)
        calibration = None
        if own.size and (found := references.get(int(table["slice"][own[0]]))) is not None:
            pool = raw.calibration_mode == "interleaved"
            chosen = readouts.calibration_rows(table, found, table[own[0]], pool)
            calibration = sorter.calibration(chosen, kept).reshape(-1, *grid)
        return Measurement(
            kspace.reshape(n_contrasts, -1, *grid), counts.reshape(-1, *grid), calibration
        )

    crop = tuple(
        min(size, max(2, round(size * kept)))
        for size, kept in zip(encoding.matrix, encoding.kept, strict=True)
    )
    geometry, place_notes = placement.locate_voxels(slices[order], encoding, crop)
    noise = read_readouts(*split_name(options.noise_scan)) if options.noise_scan else raw
    dwells = imaging["dwell"][np.unique(numbers["contrast"], return_index=True)[1]]
    covariance, noise_note = noise_covariance(noise, raw, sizes["coil"], dwells)
    notes = (*raw.notes, *role_notes, *contrast_notes, *place_notes, noise_note)
    notes += ("the slices are sorted by position",) * bool((np.diff(order) < 0).any())
    axes = {axis: axis for axis in sizes}
    source = Source(raw.format, sizes, read, geometry, crop[-len(grid) :], covariance, notes, axes)
    return source if raw.is_cartesian else _read_shots(raw, units, contrasts, source, options)


def _read_shots(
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
