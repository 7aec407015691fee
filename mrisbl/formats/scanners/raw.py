"""Sort a raw file's readouts onto k-space grids."""

import importlib
from pathlib import Path

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.formats.arrays import split_name
from mrisbl.formats.axes import canonical, encoded_names
from mrisbl.formats.detect import RAW_FORMATS, detect
from mrisbl.formats.files import reading
from mrisbl.formats.limits import check_backed, check_sizes
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.scanners import placement, selection
from mrisbl.formats.scanners.gridder import Gridder
from mrisbl.formats.scanners.noise_scan import noise_covariance
from mrisbl.formats.scanners.readouts import Readouts, group_numbers, groups
from mrisbl.formats.scanners.shots import read_shots
from mrisbl.formats.source import Source
from mrisbl.scan import ENCODED_AXES, STACK_AXES, Index, Measurement


def read_readouts(path: Path, name: str | None) -> Readouts:
    kind = detect(path)
    with reading(path):
        if kind not in RAW_FORMATS:
            raise UsageError("not an ISMRMRD or Siemens file; give arrays of noise to --noise")
        return importlib.import_module(f"mrisbl.formats.scanners.{kind}").read_readouts(path, name)


def open_source(path: Path, options: ReadOptions) -> Source:
    if options.axes or options.imaginary or options.phase:
        raise UsageError("raw data describe themselves; drop --axes, --imaginary and --phase")
    raw = read_readouts(path, options.dataset)
    table, role_notes = selection.settle_roles(raw.table, raw.calibration_mode)
    rows = np.flatnonzero(table["image"])
    imaging = table[rows]
    contrasts = np.zeros(len(table), int)
    if raw.is_cartesian:
        contrasts[rows], contrast_notes = selection.number_contrasts(imaging, options.repeats)
        encoding = placement.fit_matrix(raw.encoding, imaging)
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
    gridder = Gridder(raw, table, encoding.matrix) if raw.is_cartesian else None

    def read(index: Index, coils: slice) -> Measurement:
        assert gridder is not None
        own, n_contrasts = units.get(index, rows[:0]), sizes.get("contrast", 1)
        kept = range(sizes["coil"])[coils]
        kspace, counts = gridder.average(own, contrasts[own], n_contrasts, kept)
        calibration = None
        if own.size and (found := references.get(int(table["slice"][own[0]]))) is not None:
            pool = raw.calibration_mode == "interleaved"
            chosen = selection.calibration_rows(table, found, table[own[0]], pool)
            calibration = gridder.calibration(chosen, kept).reshape(-1, *grid)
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
    return source if raw.is_cartesian else read_shots(raw, units, contrasts, source, options)
