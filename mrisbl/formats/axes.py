"""Axis names: reading them, checking them against an array, and reordering by them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.scan import AXES, ENCODED_AXES, STACK_AXES

# Axes of real arrays that hold complex values: two long, or two for each coil.
PARTS = "complex"
COIL_PARTS = "coil+complex"
SHOT_AXES = ("shot", "sample")  # in place of z, y and x
NON_CARTESIAN = "non-Cartesian scans cannot be read from this format; convert them to ISMRMRD"

Axes = tuple[str | None, ...]  # None for an axis of length 1 that has no name


def split_names(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"""[^\s,;'"\[\]()]+""", text.lower()))


def shape_text(shape: Sequence[int]) -> str:
    return f"({', '.join(map(str, shape))})"


def name_axes(shape: tuple[int, ...], labels: tuple[str, ...] | None, given: str | None) -> Axes:
    """A name for each axis of a stored array; None for an axis of length 1 that has none."""
    long = [number for number, size in enumerate(shape) if size != 1]
    names = split_names(given) if given else labels
    if names is None:
        if len(long) != 2:
            raise UsageError(
                f"the axes of its {shape_text(shape)} array are not labelled; name them in the "
                f"stored order, such as --axes {_suggest([shape[n] for n in long])}"
            )
        names = ("y", "x")
    error = UsageError if given else DataError
    if len(names) not in (len(shape), len(long)):
        raise error(
            f"the axes {','.join(names)} do not fit an array of shape {shape_text(shape)}; "
            "give --axes one name for each axis"
        )
    named = dict(zip(range(len(shape)) if len(names) == len(shape) else long, names, strict=True))
    for number, name in list(named.items()):
        if name not in (*AXES, *SHOT_AXES, PARTS, COIL_PARTS):
            if given or shape[number] != 1:
                raise error(
                    f"'{name}' is not an axis name; give --axes names from {','.join(AXES)}"
                )
            del named[number]
    parts = [part for name in named.values() for part in name.split("+")]
    if len(set(parts)) < len(parts):
        raise error(f"the axes {','.join(names)} repeat a name; correct them with --axes")
    return tuple(named.get(number) for number in range(len(shape)))


def encoded_names(sizes: Mapping[str, int]) -> dict[str, str]:
    """What each encoded axis longer than 1 is called in the problem: two of them are y and x."""
    long = [axis for axis in ENCODED_AXES if sizes.get(axis, 1) != 1]
    if len(long) < 2:
        raise DataError("needs two Fourier-encoded axes (of z, y, x) longer than 1; check --axes")
    return dict(zip(long, ENCODED_AXES[-len(long) :], strict=True))


def canonical(sizes: Mapping[str, int]) -> dict[str, int]:
    return {axis: int(sizes[axis]) for axis in AXES if axis in sizes}


def stack_axes(sizes: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(axis for axis in STACK_AXES if axis in sizes)


def grid_axes(sizes: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(axis for axis in ENCODED_AXES if axis in sizes)


def arrange(array: np.ndarray, axes: Sequence[str | None], wanted: Sequence[str]) -> np.ndarray:
    """A view with the `wanted` axes. Those that come or go have length 1."""
    kept = [axis for axis in axes if axis in wanted]
    array = array[tuple(slice(None) if axis in wanted else 0 for axis in axes)]
    array = array.transpose([kept.index(axis) for axis in wanted if axis in kept])
    return array[tuple(slice(None) if axis in kept else None for axis in wanted)]


def chosen_axes(text: str | None, sizes: Mapping[str, int]) -> tuple[int, ...]:
    """The encoded axes that an option lists, counted from the end."""
    grid = grid_axes(sizes)
    names = set(split_names(text or "")) - {"none"}
    if not names <= set(grid):
        raise UsageError(f"'{text}' must be none, or some of the encoded axes {','.join(grid)}")
    return tuple(sorted(grid.index(name) - len(grid) for name in names))


def _suggest(shape: list[int]) -> str:
    """A likely labelling, for the user to confirm: the longest two axes are the image's."""
    by_length = sorted(range(len(shape)), key=lambda number: (-shape[number], -number))
    names = dict(zip(sorted(by_length[:2]), "yx", strict=False))
    others = sorted(by_length[2:], reverse=True)
    names |= zip(others, ("coil", "slice", "contrast", "frame", "repetition", "z"), strict=False)
    return ",".join(names[number] for number in sorted(names))
