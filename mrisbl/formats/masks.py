"""Fit a mask file to a scan's contrasts and grid."""

from collections.abc import Mapping

import numpy as np

from mrisbl.errors import DataError, concerning
from mrisbl.formats.arrays import open_array
from mrisbl.formats.axes import Axes, arrange, chosen_axes, grid_axes, shape_text
from mrisbl.formats.containers.stored import Origin, Stored
from mrisbl.formats.source import Source, in_stored_order, labelled_axes, on_long_axes

# An elliptical shutter keeps π/4 of the rectangle around it.
MIN_FILLED = 0.75


def read_mask(path: Origin, source: Source, centre_in_corner: str | None) -> np.ndarray:
    """A boolean (contrast, *grid) mask; an axis along which it is not given has length 1."""
    stored = open_array(path, usual_name="mask", suits=lambda stored: not stored.is_complex)
    with concerning(path):
        sizes = {"contrast": source.sizes.get("contrast", 1)}
        sizes |= {axis: source.sizes[axis] for axis in grid_axes(source.sizes)}
        values = stored.read()
        if stored.name == "text" and _lists_lines(values, sizes):
            mask = arrange(_from_lines(values.ravel(), sizes), ["y"], list(sizes))
        else:
            if source.crop and source.crop[-1] in stored.shape and sizes["x"] not in stored.shape:
                sizes["x"] = source.crop[-1] if _has_readout(stored, sizes) else sizes["x"]
            mask = arrange(_as_boolean(values), _axes(stored, sizes, source), list(sizes))
        if empty := [str(number) for number, part in enumerate(mask) if not part.any()]:
            where = f" for contrast {', '.join(empty)}" if len(empty) < len(mask) else ""
            raise DataError(f"the mask is empty{where}; mark the measured samples with 1")
        if corner := chosen_axes(centre_in_corner, sizes):
            mask = np.fft.fftshift(mask, corner)
        return mask if np.diff(mask).any() else mask[..., :1]


def is_fully_sampled(mask: np.ndarray) -> bool:
    """Whether there are no gaps among the samples. Zero padding around them is none."""
    if not mask.any():
        return True
    used = [
        np.flatnonzero(np.moveaxis(mask, a, 0).reshape(n, -1).any(1))
        for a, n in enumerate(mask.shape)
    ]
    filled = mask[tuple(slice(lines[0], lines[-1] + 1) for lines in used)].mean()
    return filled >= MIN_FILLED and not any((np.diff(lines) > 1).any() for lines in used)


def _has_readout(stored: Stored, sizes: Mapping[str, int]) -> bool:
    return int(np.prod(stored.shape)) > int(np.prod(list(sizes.values()))) // sizes["x"]


def _as_boolean(values: np.ndarray) -> np.ndarray:
    mask = values == 1
    if not (mask | (values == 0)).all():
        raise DataError(
            "a mask holds only 0 and 1, but this has other values; save weights as weights > 0, "
            "and line numbers as a text file"
        )
    return mask


def _lists_lines(values: np.ndarray, sizes: Mapping[str, int]) -> bool:
    return values.size <= 2 < sizes["y"] or not np.isin(values, (0, 1)).all()


def _from_lines(lines: np.ndarray, sizes: Mapping[str, int]) -> np.ndarray:
    if "z" in sizes:
        raise DataError("a list of lines cannot describe a 3-D scan; give a (z, y) array")
    wrong = lines[~np.isin(lines, np.arange(sizes["y"]))]
    if wrong.size:
        raise DataError(f"{wrong[0]:g} is no line; lines are numbered from 0 to {sizes['y'] - 1}")
    if len(np.unique(lines)) < len(lines):
        raise DataError("a line is listed twice; list each once, with no other column")
    return np.isin(np.arange(sizes["y"]), lines)


def _axes(stored: Stored, sizes: Mapping[str, int], source: Source) -> Axes:
    if stored.axes is not None:
        return labelled_axes(stored, sizes, source)
    grid = grid_axes(sizes)
    layouts = [(*front, *axes) for front in ((), ("contrast",)) for axes in (grid, grid[:-1])]
    long = tuple(size for size in stored.shape if size != 1)
    shapes = {layout: tuple(sizes[axis] for axis in layout) for layout in layouts}
    fitting = [layout for layout in layouts if shapes[layout] == stored.shape]
    if not fitting:  # axes of length 1 are ignored, and the data's own order is accepted
        fitting = [layout for layout in layouts if shapes[layout] == long] or [
            order
            for order in {in_stored_order(layout, source) for layout in layouts}
            if tuple(sizes[axis] for axis in order) == long
        ]
        if fitting == [("y",)] and stored.shape[-1] == sizes["x"]:
            fitting.append(("x",))  # a row, which NumPy would broadcast along y
    if len(fitting) > 1:
        raise DataError(
            f"a mask of shape {shape_text(stored.shape)} fits both as "
            f"{' and as '.join(','.join(layout) for layout in fitting)}; "
            f"save it with the full shape {shape_text(list(sizes.values()))}"
        )
    if not fitting:
        options = " or ".join(f"{shape_text(shapes[axes])} for {','.join(axes)}" for axes in shapes)
        swap = "; if it runs along the phase encoding, swap x and y in --axes" * (
            long == (sizes["x"],)
        )
        raise DataError(
            f"a mask of shape {shape_text(stored.shape)} does not fit the data; "
            f"it must be {options}{swap}"
        )
    if len(fitting[0]) == len(stored.shape):
        return fitting[0]
    return on_long_axes(fitting[0], stored.shape)
