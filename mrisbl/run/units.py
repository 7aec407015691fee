"""Which slices or volumes of a scan to reconstruct, and the units of work that they make."""

import itertools
import re
from dataclasses import dataclass
from typing import TypeVar

from mrisbl.errors import UsageError
from mrisbl.formats.axes import stack_axes
from mrisbl.run.slabs import Slab
from mrisbl.scan import Index, Scan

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


def unit_name(scan: Scan, index: Index) -> str:
    """Such as "repetition 0, slice 4"; empty for a scan of one unit."""
    return ", ".join(f"{axis} {number}" for axis, number in unit_position(scan, index).items())
