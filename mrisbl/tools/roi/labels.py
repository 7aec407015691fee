"""Bring a label image onto a result's grid, by its affine or its axes' names, or refuse."""

from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats.arrays import detect, open_array
from mrisbl.formats.axes import Axes, arrange, encoded_names, grid_axes, name_axes, shape_text
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.geometry import same_place, stored_geometry
from mrisbl.formats.result import Result
from mrisbl.scan import ENCODED_AXES

LARGEST_LABEL = 2**32 - 1
OFF_GRID = 0.1  # voxels
ELSEWHERE = (
    "its voxels do not lie on the result's; resample it onto mean.nii.gz by nearest neighbour, "
    "or name its axes with --axes to ignore its position"
)


def read_labels(path: Path, result: Result, axes: str | None) -> np.ndarray:
    """Whole numbers with the axes of the result's images; length 1 where one serves them all."""
    stored = open_array(path, None, "labels", lambda stored: len(stored.shape) > 1)
    with concerning(path):
        values = _whole_numbers(stored.read())
        if not axes and detect(stored.path) == "nifti":
            values, names = _from_nifti(stored, values, result)
        else:
            names = _named_axes(stored, axes, result)
        _check_shape(values.shape, names, result)
        if not values.any():
            raise DataError("labels no pixel of the result; number the regions from 1")
        return arrange(values, names, tuple(result.sizes))


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        whole = values.real.astype(np.uint32)
    if (wrong := whole != values).any():
        raise DataError(
            f"holds {values[wrong][0].item():g}, but labels are whole numbers up to "
            f"{LARGEST_LABEL}, with 0 for no region; threshold it, or resample by nearest neighbour"
        )
    return whole


def _depth_axis(result: Result) -> str:
    return "z" if "z" in result.sizes else "slice"


def _from_nifti(stored: Stored, values: np.ndarray, result: Result) -> tuple[np.ndarray, Axes]:
    space = ("x", "y", _depth_axis(result))
    values = values.reshape(values.shape + (1,) * (3 - values.ndim))
    others = (stored.axes or ())[3 : values.ndim]
    if len(others) < values.ndim - 3 and max(values.shape[3:]) > 1:
        raise UsageError(f"has more than three axes; name them, as --axes {','.join(space)},frame")
    names = (*space, *others, *[None] * (values.ndim - 3 - len(others)))
    geometry = stored_geometry(stored.attributes, space)
    theirs, ours = geometry.affine, result.geometry.affine
    if theirs is not None and ours is not None:
        return _aligned(values, np.linalg.solve(theirs, ours), result), names
    if ours is None and (theirs is None or _is_placeholder(theirs, values.shape[:3])):
        return values, names
    raise UsageError(
        f"{'it' if theirs is None else 'the result'} has no position in the scanner to align by; "
        f"if the labels' voxels are in the order of mean.nii.gz, add --axes {','.join(space)}"
    )


def _is_placeholder(affine: np.ndarray, shape: tuple[int, ...]) -> bool:
    """What ITK or nibabel give to an image without a position. Reorienting it would show."""
    steps = affine.diagonal()[:3]
    at_corner = np.diag([*steps, 1])
    centred = at_corner.copy()
    centred[:3, 3] = -steps * (np.array(shape) - 1) / 2
    is_radiological = tuple(np.sign(steps)) == (-1, 1, 1)
    return np.allclose(affine, at_corner) or (is_radiological and np.allclose(affine, centred))


def _aligned(values: np.ndarray, to_labels: np.ndarray, result: Result) -> np.ndarray:
    """Pick the result's voxels from the first three axes, which may be swapped or mirrored."""
    encoded = [np.arange(result.sizes[axis]) for axis in reversed(grid_axes(result.sizes))]
    wanted = [*encoded, np.array(result.chosen.get("slice", (0,)))][:3]
    order = abs(to_labels[:3, :3]).argmax(0)
    steps = to_labels[order, range(3)]
    tilts = abs(to_labels[:3, :3]).sum(0) - abs(steps)
    picks = []
    for axis, (source, numbers) in enumerate(zip(order, wanted, strict=True)):
        places = steps[axis] * numbers + to_labels[source, 3]
        picks.append(np.rint(places).astype(int))
        stretch = abs(abs(steps[axis]) - 1) if axis < len(encoded) else 0
        miss = abs(places - picks[-1]).max() + tilts[axis] * numbers.max() + stretch
        if miss > OFF_GRID or picks[-1].min() < 0 or picks[-1].max() >= values.shape[source]:
            raise DataError(ELSEWHERE)
    if len(set(order)) < 3:
        raise DataError(ELSEWHERE)
    return np.moveaxis(values, tuple(order), (0, 1, 2))[np.ix_(*picks)]


def _named_axes(stored: Stored, given: str | None, result: Result) -> Axes:
    if not (given or stored.axes) and sum(size > 1 for size in stored.shape) != 2:
        raise UsageError(
            f"the axes of its {shape_text(stored.shape)} array are not labelled; name them in the "
            f"stored order with --axes (the result has {_described(dict(result.sizes))})"
        )
    names = name_axes(stored.shape, stored.axes, given)
    if not given and not same_place(stored_geometry(stored.attributes), result.geometry):
        raise DataError(ELSEWHERE)
    long = {name: size for name, size in zip(names, stored.shape, strict=True) if name and size > 1}
    renamed = encoded_names(long)
    if "slice" not in long and "z" in renamed.values():
        renamed["z"] = _depth_axis(result)
    return tuple(renamed.get(name, name) if name in long else None for name in names)


def _check_shape(shape: tuple[int, ...], names: Axes, result: Result) -> None:
    held = {name: size for name, size in zip(names, shape, strict=True) if name and size > 1}
    needed = {
        axis: size
        for axis, size in result.sizes.items()
        if size > 1 and axis in (*held, "slice", *ENCODED_AXES)
    }
    if held != needed:
        raise DataError(
            f"has {_described(held)}, but the result has {_described(needed)}; draw the labels "
            "on mean.nii.gz, or name their axes in the stored order with --axes"
        )


def _described(sizes: dict[str, int]) -> str:
    return ", ".join(f"{axis} {size}" for axis, size in sizes.items())
