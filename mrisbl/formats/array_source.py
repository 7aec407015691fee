"""K-space that is stored as one array, in any container."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats import arrays
from mrisbl.formats.axes import (
    COIL_PARTS,
    PARTS,
    SHOT_AXES,
    Axes,
    canonical,
    encoded_names,
    grid_axes,
    shape_text,
    stack_axes,
)
from mrisbl.formats.containers.hdf5 import as_text
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.geometry import stored_geometry
from mrisbl.formats.limits import check_sizes
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.parts import as_complex
from mrisbl.formats.source import Source, as_samples
from mrisbl.formats.trajectory import follow_stored, shot_names
from mrisbl.scan import ENCODED_AXES, Index, Measurement

NO_OPTIONS = ReadOptions()


def open_source(path: Path, kind: str, options: ReadOptions) -> Source:
    if kind == "text":
        raise DataError("holds text or is damaged; it is not k-space in any known format")
    held = arrays.list_arrays(path, kind)
    stored = arrays.choose(
        held, options.dataset, "kspace", _could_be_kspace, lambda name: ["--dataset", name]
    )
    stored, axes, notes = as_complex(stored, options)
    if len(held) > 1:
        notes = (f"k-space is the array '{stored.name}'", *notes)
    return from_array(arrays.CONTAINERS[kind].name, stored, axes, held, notes, options)


def from_array(
    format_name: str,
    stored: Stored,
    axes: Axes,
    held: Mapping[str, Stored],
    notes: tuple[str, ...] = (),
    options: ReadOptions = NO_OPTIONS,
) -> Source:
    stored_sizes = {axis: size for axis, size in zip(axes, stored.shape, strict=True) if axis}
    is_bart = format_name == "BART"
    has_shots = bool(set(SHOT_AXES) & set(axes) or (is_bart and options.trajectory))
    encoded = shot_names(stored_sizes, is_bart) if has_shots else {}
    as_shots = {old: SHOT_AXES[new == "x"] for old, new in encoded.items() if new != "slice"}
    check_sizes({as_shots.get(axis, axis): size for axis, size in stored_sizes.items()})
    encoded = encoded or encoded_names(stored_sizes)
    renamed = {
        axis: encoded.get(axis, axis)
        for axis, size in stored_sizes.items()
        # BART has every axis, whether or not the scan does.
        if axis in encoded or (axis not in ENCODED_AXES and (size > 1 or not is_bart))
    }
    sizes = canonical({"y": 1} | {new: stored_sizes[old] for old, new in renamed.items()})
    if not has_shots and any(old != new for old, new in encoded.items()):
        notes += (f"a 2-D problem: the stored axes {' and '.join(encoded)} become y and x",)
    names = tuple(renamed.get(axis or "") for axis in axes)
    grid = grid_axes(sizes)
    counts, calibration = (
        _companion(stored, held, key, sizes) for key in ("counts", "calibration")
    )

    def read(index: Index, coils: slice) -> Measurement:
        where: dict[str, int | slice] = dict(zip(stack_axes(sizes), index, strict=True), coil=coils)
        kspace = as_samples(stored.read_part(names, where, ("contrast", "coil", *grid)))
        averaged = np.broadcast_to(np.uint16(1), kspace[:, 0].shape)
        if counts:
            averaged = counts.read_part(counts.axes or (), where, ("contrast", *grid)).astype(
                np.uint16
            )
        if not calibration:
            return Measurement(kspace, averaged)
        reference = calibration.read_part(calibration.axes or (), where, ("coil", *grid))
        return Measurement(kspace, averaged, as_samples(reference))

    geometry = stored_geometry(stored.attributes, names)
    covariance = _covariance(stored, held, sizes)
    source = Source(format_name, sizes, read, geometry, None, covariance, notes, renamed)
    if not has_shots:
        return replace(source, crop=_crop(stored, [sizes[axis] for axis in grid]))
    matrix = tuple(int(size) for size in stored.attributes.get("matrix", ())) or None
    source = replace(source, crop=_crop(stored, matrix) if matrix else None)
    return follow_stored(source, _named_by(stored, held, "trajectory"), matrix, options)


def _could_be_kspace(stored: Stored) -> bool:
    has_parts = bool({PARTS, COIL_PARTS} & set(stored.axes or ()))
    return (stored.is_complex or has_parts) and sum(size > 1 for size in stored.shape) >= 2


def _named_by(stored: Stored, held: Mapping[str, Stored], attribute: str) -> Stored | None:
    """The array that an attribute of the k-space points to."""
    if attribute not in stored.attributes:
        return None
    name = as_text(stored.attributes[attribute])
    if name not in held:
        raise DataError(f"the dataset that its attribute '{attribute}' names is missing")
    return held[name]


def _companion(
    stored: Stored, held: Mapping[str, Stored], attribute: str, sizes: Mapping[str, int]
) -> Stored | None:
    companion = _named_by(stored, held, attribute)
    if companion:
        lacking = "coil" if attribute == "counts" else "contrast"
        expected = {axis: size for axis, size in sizes.items() if axis != lacking}
        axes = companion.axes or ()
        if (
            len(axes) != len(companion.shape)
            or dict(zip(axes, companion.shape, strict=True)) != expected
        ):
            raise DataError(f"'{companion.name}' must have the axes and sizes {expected}")
    return companion


def _covariance(
    stored: Stored, held: Mapping[str, Stored], sizes: Mapping[str, int]
) -> np.ndarray | None:
    companion = _named_by(stored, held, "noise_covariance")
    if companion is None:
        return None
    shape = (sizes.get("contrast", 1), sizes.get("coil", 1), sizes.get("coil", 1))
    if companion.shape != shape or not np.isfinite(covariance := companion.read()).all():
        raise DataError(f"'{companion.name}' must be finite, of shape {shape_text(shape)}")
    return covariance


def _crop(stored: Stored, grid: Sequence[int]) -> tuple[int, ...] | None:
    if "crop" not in stored.attributes:
        return None
    crop = tuple(int(size) for size in stored.attributes["crop"])
    if len(crop) != len(grid) or not all(1 < m <= n for m, n in zip(crop, grid, strict=True)):
        raise DataError(f"its attribute 'crop' does not fit the grid {shape_text(grid)}")
    return crop
