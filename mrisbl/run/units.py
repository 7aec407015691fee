"""Which slices or volumes of a scan to reconstruct, and the units of work that they make."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from mrisbl.errors import UsageError
from mrisbl.formats.axes import stack_axes
from mrisbl.mri.volumes import Slab
from mrisbl.scan import STACK_AXES, Index, Scan

Item = TypeVar("Item")


@dataclass(frozen=True)
class Unit:
    """What is solved alone: a slice, a slab of a volume, or a volume that cannot be cut."""

    index: Index
    slab: Slab | None = None

    @property
    def key(self) -> tuple[int, ...]:
        """Tells the unit from all others of its scan, and seeds its random numbers."""
        return (*self.index, self.slab.kept.start) if self.slab else self.index


def all_units(indices: list[Index], slabs: list[Slab]) -> list[Unit]:
    cuts: list[Slab | None] = [*slabs] or [None]
    return [Unit(index, slab) for index in indices for slab in cuts]


def middle_unit(indices: list[Index], slabs: list[Slab]) -> Unit:
    """The one that report.png shows."""
    return Unit(indices[len(indices) // 2], slabs[len(slabs) // 2] if slabs else None)


def share_of(items: list[Item], shard: tuple[int, int] | None) -> list[Item]:
    """Neighbours stay together, so that few shards read each volume."""
    which, count = shard or (0, 1)
    return items[len(items) * which // count : len(items) * (which + 1) // count]


def parse_slices(text: str) -> list[int]:
    """Numbers and inclusive ranges, such as 2,5-9, in the order given."""
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(f"--slices takes numbers from 0 and ranges, as 2,5-9, not {text!r}")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers


def chosen_units(scan: Scan, slices: list[int] | None) -> list[Index]:
    if slices and "z" in scan.sizes and "slice" not in scan.sizes:
        raise UsageError("a 3-D scan has no slices; leave out --slices")
    n_slices = scan.sizes.get("slice", 1)
    if slices and max(slices) >= n_slices:
        raise UsageError(f"has no slice {max(slices)}; --slices takes 0 to {n_slices - 1}")
    choices = [
        sorted(set(slices)) if slices and axis == "slice" else range(scan.sizes[axis])
        for axis in stack_axes(scan.sizes)
    ]
    return list(itertools.product(*choices))


def unit_position(scan: Scan, index: Index) -> dict[str, int]:
    return dict(zip(stack_axes(scan.sizes), index, strict=True))


def unit_place(scan: Scan, unit: Unit) -> dict[str, Any]:
    """Its position, and the first and last plane that a slab keeps."""
    planes = {"x": [unit.slab.kept[0], unit.slab.kept[-1]]} if unit.slab else {}
    return unit_position(scan, unit.index) | planes


def unit_name(place: Mapping[str, Any]) -> str:
    """Such as "frame 0, slice 4" or "x 0-27"; empty for a scan of one unit."""
    names = [f"{axis} {place[axis]}" for axis in STACK_AXES if axis in place]
    return ", ".join(names + (["x {}-{}".format(*place["x"])] if "x" in place else []))
