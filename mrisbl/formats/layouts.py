"""Match the axes of a mask or of coil maps to those of their scan."""

from collections.abc import Iterable, Mapping

from mrisbl.errors import DataError
from mrisbl.formats.axes import Axes, shape_text
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.source import Source
from mrisbl.scan import ENCODED_AXES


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
