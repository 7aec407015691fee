"""Non-Cartesian k-space. In a Source, its shots are called y and its samples x."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import open_array
from mrisbl.formats.axes import canonical
from mrisbl.formats.containers.hdf5 import as_text
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.source import Source, keep_only
from mrisbl.formats.trajectory import stored_points, with_trajectory, within_edge
from mrisbl.scan import ENCODED_AXES, Geometry, Index, Measurement, Scan

CARTESIAN_OPTIONS = (
    *("readout_transformed", "coil_images"),
    *("centre_in_corner", "mask_centre_in_corner", "origin_in_corner"),
)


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
    return with_trajectory(source, stored_points(stored, source), units, options.matrix or matrix)


def on_image_grid(source: Source) -> Source:
    """Only for its sizes, which coil maps and the result have."""
    assert source.trajectory is not None
    matrix = source.trajectory.matrix
    sizes = {**source.sizes, **dict(zip(ENCODED_AXES[-len(matrix) :], matrix, strict=True))}
    stored = {old: new for old, new in source.stored_axes.items() if new not in ENCODED_AXES}
    return replace(source, sizes=canonical(sizes), stored_axes=stored)


def shot_scan(source: Source, read_shots: Callable[[Index, slice], Measurement]) -> Scan:
    trajectory = source.trajectory
    assert trajectory is not None

    def read(index: Index) -> Measurement:
        unit, points = read_shots(index, slice(None)), trajectory.read(index)
        for kspace, path in zip(unit.kspace, points, strict=True):
            if kspace.any() and not path.any():
                raise DataError("the trajectory is all zeros where the data are not; fill it in")
        keep_only(unit.kspace, within_edge(points))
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
    """What a Source calls the stored axes of shots and samples."""
    names = (
        {"z": "y", "y": "x"} if is_bart and "sample" not in sizes else {"shot": "y", "sample": "x"}
    )
    if any(sizes.get(axis, 1) > 1 for axis in ENCODED_AXES if axis not in names) or not any(
        sizes.get(old, 1) > 1 for old, new in names.items() if new == "x"
    ):
        raise UsageError("non-Cartesian data have the axes shot and sample, and no z, y or x")
    return names
