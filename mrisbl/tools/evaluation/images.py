"""Magnitude images from our results and from any other tool's files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats.arrays import detect, list_arrays, open_array, split_name
from mrisbl.formats.axes import encoded_names, grid_axes, name_axes, stack_axes
from mrisbl.formats.limits import check_sizes
from mrisbl.formats.result import open_result
from mrisbl.scan import STACK_AXES, Index

Numbers = Mapping[str, Sequence[int]]  # for each of STACK_AXES, the scan's numbers along it
Place = Mapping[str, int]  # one of those numbers for each axis


@dataclass(frozen=True)
class Images:
    """An opened file. Each reader gives one unit, (contrast, *grid)."""

    path: Path
    numbers: Numbers
    read: Callable[[Place], np.ndarray]
    read_std: Callable[[Place], np.ndarray] | None = None
    read_mask: Callable[[Place], np.ndarray] | None = None  # only our own results have one
    failures: Mapping[str, str] = field(default_factory=dict)  # the cause, by the unit's name


def all_numbers(sizes: Mapping[str, int]) -> Numbers:
    return {axis: range(sizes.get(axis, 1)) for axis in STACK_AXES}


def is_result(path: Path) -> bool:
    if path.is_dir():
        return True
    file, name = split_name(path)
    if name or detect(file) != "hdf5":
        return False
    arrays = list_arrays(file, "hdf5")
    return {"mean", "mask"} <= set(arrays) and arrays["mean"].axes is not None


def open_images(
    path: Path, axes: str | None, axes_option: str, dataset: str | None = None
) -> Images:
    """`axes` labels another tool's array; messages call it `axes_option`."""
    if is_result(path):
        return _open_result(path)
    stored = open_array(path, dataset, "image", lambda stored: len(stored.shape) > 1)
    with concerning(path):
        try:
            names = name_axes(stored.shape, stored.axes, axes)
            sizes = {
                axis: n for axis, n in zip(names, stored.shape, strict=True) if axis and n != 1
            }
            encoded = encoded_names(sizes)
        except (UsageError, DataError) as error:
            message = str(error).replace("--axes", axes_option)
            # A guess at an image's axes has no coils, and a NIfTI file starts with x.
            raise type(error)(_for_images(message, stored.path)) from error
        check_sizes(sizes)
        if other := set(sizes) - {*STACK_AXES, "contrast", *encoded}:
            raise DataError(f"has a {other.pop()} axis, but an image with combined coils is needed")

    def read(place: Place) -> np.ndarray:
        values = stored.read_part(names, place, ("contrast", *grid_axes(sizes)))
        return _magnitude(values, path)

    return Images(path, all_numbers(sizes), read)


def _for_images(message: str, path: Path) -> str:
    """Turn a suggestion of k-space axes into one for an image."""
    start, such_as, suggestion = message.partition("such as ")
    suggestion = suggestion.replace("slice", "contrast").replace("coil", "slice")
    if detect(path) == "nifti":
        suggestion = suggestion.replace("y,x", "x,y")
    return start + such_as + suggestion


def _open_result(path: Path) -> Images:
    result = open_result(path)

    def position(place: Place) -> Index:
        return tuple(result.chosen[axis].index(place[axis]) for axis in stack_axes(result.sizes))

    def reader(name: str) -> Callable[[Place], np.ndarray]:
        return lambda place: result.read_unit(name, position(place))

    return Images(
        path,
        {**all_numbers({}), **result.chosen},
        lambda place: _magnitude(reader("mean")(place), path),
        reader("magnitude_std") if "magnitude_std" in result else None,
        lambda place: reader("mask")(place).astype(np.float32),
        {result.unit_name(at): cause for at, cause in result.failures.items()},
    )


def _magnitude(values: np.ndarray, path: Path) -> np.ndarray:
    with np.errstate(over="ignore"):
        magnitude = abs(values.astype(np.result_type(values, np.float32))).astype(np.float32)
    if not np.isfinite(magnitude).all():
        raise DataError(f"{path}: holds NaN or infinite values; set them to 0")
    return magnitude
