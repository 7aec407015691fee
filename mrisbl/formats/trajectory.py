"""Non-Cartesian k-space and its trajectory, whose units are stated and never guessed.

In a Source, the shots are called y and their samples x.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats import stacks
from mrisbl.formats.arrays import open_array
from mrisbl.formats.axes import SHOT_AXES, Axes, canonical, shape_text, stack_axes
from mrisbl.formats.containers.hdf5 import as_text
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.limits import check_sizes
from mrisbl.formats.options import TRAJECTORY_UNITS, ReadOptions
from mrisbl.formats.source import (
    Points,
    Source,
    Trajectory,
    in_stored_order,
    keep_only,
    on_long_axes,
)
from mrisbl.scan import ENCODED_AXES, Geometry, Index, Measurement, Scan

CARTESIAN_OPTIONS = (
    *("readout_transformed", "coil_images"),
    *("centre_in_corner", "mask_centre_in_corner", "origin_in_corner"),
)
# In cycles per pixel. Corrections for gradient delays push the last samples a little past the
# edge, and those are left out. Other units than the stated ones miss it by far more.
EDGE, LEAST_REACH, MOST_REACH = 0.5001, 0.125, 0.52

SMALL_MATRIX, MOST_PIXELS = 1 << 24, 2000


def check_options(options: ReadOptions, is_cartesian: bool) -> None:
    wrong = ("trajectory", "trajectory_units", "matrix") if is_cartesian else CARTESIAN_OPTIONS
    if name := next((name for name in wrong if getattr(options, name)), None):
        advice = ", or name the axes shot and sample in --axes" * is_cartesian
        raise UsageError(
            f"the data are {'non-' * (not is_cartesian)}Cartesian; "
            f"drop --{name.replace('_', '-')}{advice}"
        )


def follow_stored(
    source: Source, own: Stored | None, matrix: tuple[int, ...] | None, options: ReadOptions
) -> Source:
    """Add the trajectory of --trajectory, or else the file's `own`. Options override the file."""
    stored = open_array(options.trajectory, usual_name="trajectory") if options.trajectory else own
    if stored is None:
        raise UsageError("its data are non-Cartesian; give their --trajectory")
    units = options.trajectory_units or as_text(stored.attributes.get("units", ""))
    if options.matrix and matrix and options.matrix != matrix:
        source = replace(source, geometry=Geometry(), crop=None)
    points, matrix = _stored_points(stored, source), options.matrix or matrix
    if source.stored_axes.get("z") == "slice":
        unit = unit_sizes(units, matrix)
        if matrix and len(matrix) == 3:
            source, points = stacks.as_volume(source, points, matrix, unit[0])
        else:
            source = stacks.as_slices(source, points)
    return with_trajectory(source, points, units, matrix)


def on_image_grid(source: Source) -> Source:
    """Only for its sizes, which coil maps and the result have."""
    assert source.trajectory is not None
    matrix = source.trajectory.matrix
    grid = dict(zip(ENCODED_AXES[-len(matrix) :], matrix, strict=True))
    stored: dict[str, str] = {}
    for old, new in source.stored_axes.items():  # the grid takes the place of shots and samples
        stored |= {axis: axis for axis in grid} if new in ENCODED_AXES else {old: new}
    return replace(source, sizes=canonical({**source.sizes, **grid}), stored_axes=stored)


def shot_scan(source: Source, read_shots: Callable[[Index, slice], Measurement]) -> Scan:
    trajectory = source.trajectory
    assert trajectory is not None

    def read(index: Index) -> Measurement:
        unit, points = read_shots(index, slice(None)), trajectory.read(index)
        for kspace, path in zip(unit.kspace, points, strict=True):
            if kspace.any() and not path.any():
                raise DataError("the trajectory is all zeros where the data are not; fill it in")
        keep_only(unit.kspace, _within_edge(points))
        return replace(Measurement.along(points, unit.kspace, trajectory.matrix), maps=unit.maps)

    return Scan(
        source.format,
        on_image_grid(source).sizes,
        read,
        source.geometry,
        None if source.crop == trajectory.matrix else source.crop,
        source.noise_covariance,
        source.notes,
        shots=(source.sizes["y"], source.sizes["x"]),
    )


def shot_names(sizes: Mapping[str, int], is_bart: bool) -> dict[str, str]:
    """What a Source calls the stored axes of shots, of samples and of a stack's partitions."""
    long = {axis for axis, size in sizes.items() if size > 1}
    if is_bart and "sample" not in sizes:
        shot, sample = "z", "y"
    else:
        shot, sample = SHOT_AXES
    if sample not in long or ({"y", "x"} - {sample}) & long:
        raise UsageError("non-Cartesian data have the axes shot and sample, and no y or x")
    if shot == "z" or "z" not in long:
        return {shot: "y", sample: "x"}
    if "slice" in sizes:
        raise UsageError("a stack of partitions has no slice axis; save each slab on its own")
    return {"z": "slice", shot: "y", sample: "x"}


def unit_sizes(units: str | None, matrix: tuple[int, ...] | None) -> np.ndarray:
    """One of `units` along each axis, in cycles per pixel."""
    if units not in TRAJECTORY_UNITS:
        raise UsageError(
            "the trajectory's units are not stated; add --trajectory-units cycles-per-pixel "
            "(edge at ±0.5), cycles-per-fov (±N/2) or radians (±π)"
        )
    if matrix is None:
        raise UsageError("the image's size is not stated; add --matrix NY,NX or NZ,NY,NX")
    if len(matrix) not in (2, 3):
        raise UsageError("the matrix must be NY,NX or NZ,NY,NX")
    check_sizes(dict(zip(ENCODED_AXES[-len(matrix) :], matrix, strict=True)))
    if units == "cycles-per-fov":
        return 1 / np.array(matrix)
    return np.full(len(matrix), 1 / (2 * np.pi) if units == "radians" else 1.0)


def with_trajectory(
    source: Source, points: Points, units: str | None, matrix: tuple[int, ...] | None
) -> Source:
    sizes = unit_sizes(units, matrix)
    assert matrix is not None
    if math.prod(matrix) > max(SMALL_MATRIX, MOST_PIXELS * source.sizes["y"] * source.sizes["x"]):
        raise DataError(
            f"declares a matrix of {shape_text(matrix)}, over the limit of {MOST_PIXELS:,} pixels "
            "for each sample; correct --matrix"
        )

    def read(index: Index) -> np.ndarray:
        values = points(index)
        if values.shape[-1] == 3 > len(matrix) and not values[..., 0].any():
            values = values[..., 1:]
        if values.shape[-1] != len(matrix):
            raise UsageError(f"the trajectory is {values.shape[-1]}-D; give such a --matrix")
        _check_range(values, sizes, f"{units} on a matrix of {shape_text(matrix)}")
        shape = (source.sizes.get("contrast", 1), *values.shape[1:])
        return np.broadcast_to(values * sizes, shape)

    middle = read(source.middle)
    notes = [f"the trajectory is in {units}, and reaches {2 * abs(middle).max():.0%} of the edge"]
    if beyond := np.count_nonzero(~_within_edge(middle)):
        notes.append(f"{beyond} samples lie just past the edge of k-space, and are left out")
    return replace(source, trajectory=Trajectory(read, matrix), notes=(*source.notes, *notes))


def _within_edge(points: np.ndarray) -> np.ndarray:
    return np.all(abs(points) <= EDGE, axis=-1)


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise DataError("the trajectory holds NaN or infinity; set those entries to 0")


def _check_range(values: np.ndarray, sizes: np.ndarray, reading: str) -> None:
    _check_finite(values)
    if not values.any():
        return
    flat = values.reshape(-1, len(sizes))
    if not LEAST_REACH <= (reach := (abs(flat).max(0) * sizes).max()) <= MOST_REACH:
        raise DataError(
            f"the trajectory reaches {abs(flat).max():.4g}, which as {reading} is "
            f"{2 * reach:.3g} times the edge of k-space; correct --trajectory-units or --matrix"
        )
    if (flat.min(0) >= 0).any():
        raise DataError("a coordinate of the trajectory is never negative; centre k-space at 0")


def _stored_points(stored: Stored, source: Source) -> Points:
    """Real (shot, sample, axis), complex kx + i·ky laid out like the k-space, or BART's.

    Axes along which the trajectory changes, such as frames or contrasts, go in front.
    """
    is_bart = (stored.axes or ())[:3] == ("x", "y", "z")
    with concerning(stored.path):
        axes = ("axis", "x", "y", *(stored.axes or ())[3:]) if is_bart else _axes(stored, source)
        long = {a: n for a, n in zip(axes, stored.shape, strict=True) if n > 1 and a != "axis"}
        is_whole = all(long.get(axis, 1) == source.sizes[axis] for axis in "yx")
        if not is_whole or any(source.sizes.get(a or "") != n for a, n in long.items()):
            raise _misfit(stored, source.sizes)
    stack = stack_axes(source.sizes)

    def read(index: Index) -> np.ndarray:
        where = {axis: at for axis, at in zip(stack, index, strict=True) if axis in long}
        values = stored.read_part(axes, where, ("contrast", "y", "x", "axis"))
        with concerning(stored.path):
            _check_finite(values)
        if is_bart:
            return values.real[..., ::-1]
        return np.concatenate([values.imag, values.real], -1) if stored.is_complex else values

    return read


def _axes(stored: Stored, source: Source) -> Axes:
    if stored.axes and len(stored.axes) == len(stored.shape):
        names = {"shot": "y", "sample": "x", "z": "slice"}
        return tuple(names.get(axis, axis) for axis in stored.axes)
    shape = stored.shape if stored.is_complex else stored.shape[:-1]
    outer = [a for a in (*stack_axes(source.sizes), "contrast") if source.sizes.get(a, 1) > 1]
    fitting = []
    for count in range(len(outer) + 1):
        for chosen in itertools.combinations(outer, count):
            axes = tuple(axis for axis in (*chosen, "y", "x") if source.sizes[axis] > 1)
            axes = in_stored_order(axes, source) if stored.is_complex else axes
            if [source.sizes[axis] for axis in axes] == [n for n in shape if n > 1]:
                fitting.append(axes)
    if len(fitting) > 1:
        raise DataError(f"its first axes could be any of {', '.join(outer)}; label them in HDF5")
    if not fitting or not (stored.is_complex or stored.shape[-1] in (2, 3)):
        raise _misfit(stored, source.sizes)
    return (*on_long_axes(fitting[0], shape), *["axis"] * (not stored.is_complex))


def _misfit(stored: Stored, sizes: Mapping[str, int]) -> DataError:
    return DataError(
        f"a trajectory of shape {shape_text(stored.shape)} does not fit the data, which need "
        f"({sizes['y']} shots, {sizes['x']} samples, 2 or 3); check it and --axes"
    )
