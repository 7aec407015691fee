"""fastMRI and M4Raw: an array of (slice, coil, readout, phase) beside an ISMRMRD header."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats import array_source
from mrisbl.formats.axes import NON_CARTESIAN
from mrisbl.formats.containers import hdf5
from mrisbl.formats.geometry import from_voxel_size
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.parts import as_complex
from mrisbl.formats.scanners import mrd_header
from mrisbl.formats.source import Source, non_zero
from mrisbl.scan import Index, Measurement

LAYOUTS = {3: ("slice", "x", "y"), 4: ("slice", "coil", "x", "y")}
LIMITS_SLACK = 2  # lines by which M4Raw's header misplaces its padding


def open_source(path: Path, options: ReadOptions) -> Source:
    if options.dataset and options.dataset.strip("/") != "kspace":
        return array_source.open_source(path, "hdf5", options)
    held = hdf5.list_arrays(path)
    stored = replace(held["kspace"], axes=LAYOUTS.get(len(held["kspace"].shape)))
    stored, axes, notes = as_complex(stored, options)
    source = array_source.from_array("fastMRI", stored, axes, held, notes)
    if axes[-2:] != ("x", "y") or "z" in source.sizes:
        return source  # --axes has overruled the layout that the header describes
    lines = np.ones(source.sizes["y"], bool)
    if "mask" in held:
        if (mask := held["mask"].read().ravel()).shape != lines.shape:
            raise DataError(f"its stored mask must have one entry for each of {len(lines)} lines")
        lines &= mask != 0
        notes += ("the stored mask is applied",)
    with hdf5.open_file(path) as file:
        found = "ismrmrd_header" in file
        header = mrd_header.read_header(file["ismrmrd_header"]) if found else None
    if header is not None and (blocks := mrd_header.find_all(header, "encoding")):
        mrd_header.check_supported(header, blocks[0])
        if not mrd_header.is_cartesian(blocks[0]):
            raise DataError(NON_CARTESIAN)
        acquired = _acquired_lines(blocks[0], source)
        lines &= acquired
        if not acquired.all():
            notes += (f"{np.count_nonzero(~acquired)} lines are padding, so unmeasured",)
        source = _with_recon_space(source, blocks[0])
    read_all = source.read

    def read(index: Index, coils: slice) -> Measurement:
        unit = read_all(index, coils)
        return Measurement(unit.kspace, unit.counts * lines[:, None])

    return replace(source, read=read, notes=notes)


def _acquired_lines(block: mrd_header.Element, source: Source) -> np.ndarray:
    size, limits = source.sizes["y"], "encodingLimits/kspace_encoding_step_1"
    first = size // 2 - mrd_header.number(block, f"{limits}/center")
    last = first + mrd_header.number(block, f"{limits}/maximum")
    if not first < size // 2 < last:
        return np.ones(size, bool)
    outside = np.maximum(first - np.arange(size), np.arange(size) - last)
    middle = (source.sizes["slice"] // 2,) if "slice" in source.sizes else ()
    filled = non_zero(source.read(middle, slice(1)).kspace)[0].any(-1)
    # Where the padding is exactly zero, the zeros mark its edge better than the header does.
    if outside.max() > LIMITS_SLACK and not filled[outside > LIMITS_SLACK].any():
        return (outside <= 0) | filled
    return outside <= 0


def _with_recon_space(source: Source, block: mrd_header.Element) -> Source:
    _, height, width = mrd_header.triple(block, "encodedSpace/fieldOfView_mm")
    thickness = mrd_header.number(block, "reconSpace/fieldOfView_mm/z")
    _, rows, columns = map(int, mrd_header.triple(block, "reconSpace/matrixSize"))
    n_y, n_x = source.sizes["y"], source.sizes["x"]
    if rows > n_y:  # the reference images of narrow scans are square
        rows = columns = n_y
    return replace(
        source,
        geometry=from_voxel_size((width / n_x, height / n_y, thickness)),
        crop=(rows, min(columns, n_x)) if min(rows, columns) > 1 else None,
    )
