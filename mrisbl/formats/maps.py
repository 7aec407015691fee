"""Fit a file of coil sensitivities to a scan."""

from collections.abc import Callable, Mapping

import numpy as np

from mrisbl.errors import DataError, concerning
from mrisbl.formats.arrays import open_array
from mrisbl.formats.axes import Axes, grid_axes, shape_text, stack_axes
from mrisbl.formats.containers.stored import Origin, Stored
from mrisbl.formats.source import Source, as_samples, in_stored_order, labelled_axes, on_long_axes
from mrisbl.linalg.arrays import central
from mrisbl.scan import Index


def open_maps(
    path: Origin, source: Source, stored_readout: int
) -> Callable[[Index, slice], np.ndarray]:
    """A reader of each unit's (coil, *grid) maps, which may span the oversampled readout."""
    stored = open_array(path, usual_name="maps", suits=lambda stored: stored.is_complex)
    stack, wanted = stack_axes(source.sizes), ("coil", *grid_axes(source.sizes))
    sizes = {axis: source.sizes.get(axis, 1) for axis in (*stack, *wanted)}
    with concerning(path):
        try:
            axes = _axes(stored, {**sizes, "x": stored_readout}, source)
        except DataError:
            axes = _axes(stored, sizes, source)
        if lacking := [axis for axis in wanted if axis not in axes and sizes[axis] > 1]:
            raise DataError(f"coil maps need the axes {','.join(lacking)} too")

    def read(index: Index, coils: slice) -> np.ndarray:
        where: dict[str, int | slice] = dict(zip(stack, index, strict=True), coil=coils)
        maps = stored.read_part(axes, where, wanted)
        maps = as_samples(maps[central(maps.shape, (sizes["x"],))])
        if not np.isfinite(maps).all():
            raise DataError(f"{path}: the coil maps hold NaN or infinity; set those values to 0")
        return maps

    return read


def _axes(stored: Stored, sizes: Mapping[str, int], source: Source) -> Axes:
    """Unlabelled maps are laid out like the k-space file, or else in the standard order."""
    if stored.axes is not None:
        return labelled_axes(stored, sizes, source)
    long = tuple(size for size in stored.shape if size != 1)
    for shared in ((), ("repetition", "frame"), ("repetition", "frame", "slice")):
        axes = tuple(axis for axis, size in sizes.items() if size > 1 and axis not in shared)
        for layout in (in_stored_order(axes, source), axes):
            if tuple(sizes[axis] for axis in layout) == long:
                return on_long_axes(layout, stored.shape)
    raise DataError(
        f"coil maps of shape {shape_text(stored.shape)} do not fit the data; give one set, as "
        f"{','.join(sizes)} of shape {shape_text(list(sizes.values()))}"
    )
