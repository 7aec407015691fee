"""What every reader gives, and how the axes of a mask, maps or a trajectory match it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import Axes, shape_text, stack_axes
from mrisbl.formats.containers.stored import Stored
from mrisbl.scan import ENCODED_AXES, Geometry, Index, Measurement

ALL_COILS = slice(None)

Points = Callable[[Index], np.ndarray]  # a unit's trajectory, (contrast or 1, shot, sample, axis)


@dataclass(frozen=True)
class Trajectory:
    read: Points  # for every contrast, in cycles per pixel
    matrix: tuple[int, ...]


@dataclass(frozen=True)
class Source:
    """Like a Scan, but `counts` only says where samples may have been measured.

    `read` takes the coils to read, and gives a C-ordered `kspace` that the caller may change.
    """

    format: str
    sizes: Mapping[str, int]
    read: Callable[[Index, slice], Measurement]
    geometry: Geometry = field(default_factory=Geometry)
    crop: tuple[int, ...] | None = None  # a shorter x is readout oversampling
    noise_covariance: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    # The file's own axes in its own order, each with its name in `sizes`.
    stored_axes: Mapping[str, str] = field(default_factory=dict)
    trajectory: Trajectory | None = None  # with one, y counts the shots and x their samples

    @property
    def middle(self) -> Index:
        return tuple(self.sizes[axis] // 2 for axis in stack_axes(self.sizes))


def non_zero(kspace: np.ndarray) -> np.ndarray:
    """Where any coil of (contrast, coil, *grid) complex64 data is not zero."""
    bits = np.bitwise_or.reduce(kspace.view(np.uint64), axis=1)
    return (bits & np.uint64(0x7FFFFFFF_7FFFFFFF)) != 0  # all but the two signs


def keep_only(kspace: np.ndarray, mask: np.ndarray) -> None:
    """Zero all else in place. As integers, so that NaN goes too."""
    bits = kspace.view(np.uint64)
    bits &= -mask[:, None].astype(np.uint64)


def as_samples(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):  # checked once the mask is applied
        return np.ascontiguousarray(array, np.complex64)


def in_stored_order(axes: tuple[str, ...], source: Source) -> tuple[str, ...]:
    """`axes` in the order of the k-space file; those that it lacks go first."""
    order = list(source.stored_axes.values())
    return tuple(sorted(axes, key=lambda axis: order.index(axis) if axis in order else -1))


def on_long_axes(names: Iterable[str], shape: tuple[int, ...]) -> Axes:
    """Give `names` in turn to the axes that are longer than 1."""
    left = iter(names)
    return tuple(next(left) if size > 1 else None for size in shape)


def labelled_axes(stored: Stored, sizes: Mapping[str, int], source: Source) -> Axes:
    """The scan's names for the axes of a labelled array; None for those of length 1."""
    labels = stored.axes or ()
    if len(labels) == len(stored.shape):
        long = {axis: size for axis, size in zip(labels, stored.shape, strict=True) if size != 1}
        encoded = [axis for axis in ENCODED_AXES if axis in long]
        renamed = dict(source.stored_axes)
        if "z" not in sizes and len(encoded) == 2:
            renamed |= zip(encoded, "yx", strict=True)
        names = {axis: renamed.get(axis, axis) for axis in long}
        is_distinct = len(set(names.values())) == sum(size != 1 for size in stored.shape)
        if is_distinct and all(sizes.get(names[axis]) == size for axis, size in long.items()):
            return tuple(names.get(axis) for axis in labels)
    held = ", ".join(f"{a} {n}" for a, n in zip(labels, stored.shape, strict=False) if n != 1)
    raise DataError(
        f"its axes ({held}) do not fit the data, which need {','.join(sizes)} of shape "
        f"{shape_text(list(sizes.values()))}"
    )
