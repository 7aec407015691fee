"""A volume as overlapping slabs of (z, y) planes, which its whole readouts make independent."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mrisbl.formats.assembly import ARRAYS
from mrisbl.scan import Reconstruction

# Planes that are solved and dropped on each side, because the prior joins a slab's two ends.
# Thin slabs make do with one. An asymmetric echo spreads each plane over its neighbours.
MARGIN, ASYMMETRIC_MARGIN = 2, 3
# The thickness follows the scan alone, so that results do not depend on the machine.
VOXELS = 1_700_000  # of all contrasts together
THINNEST, THICKEST = 12, 40


@dataclass(frozen=True)
class Slab:
    solved: range  # planes along x; they run past the volume's ends, and wrap around
    kept: range

    def turned_back(self, result: Reconstruction) -> Reconstruction:
        """From the solver's (x, z, y) to the kept planes as (z, y, x)."""
        start = self.kept.start - self.solved.start
        arrays = {name: getattr(result, name) for name in ARRAYS}
        changes: dict = {
            name: np.moveaxis(array, -3, -1)[..., start : start + len(self.kept)]
            for name, array in arrays.items()
            if array is not None
        }
        return replace(result, **changes)


def cut_slabs(
    grid: tuple[int, ...], n_contrasts: int, planes: range, asymmetric: bool = False
) -> list[Slab]:
    """Slabs of like size that keep each of `planes` once."""
    fitting = VOXELS // (n_contrasts * math.prod(grid[:-1]))
    most = min(max(fitting, THINNEST * (1 + asymmetric)), THICKEST) // 2 * 2
    margin = ASYMMETRIC_MARGIN if asymmetric else min(MARGIN, most // THINNEST)
    if grid[-1] <= most:
        return [Slab(range(grid[-1]), planes)]
    count = math.ceil(len(planes) / (most - 2 * margin))
    width = 2 * math.ceil(len(planes) / count / 2)
    starts = range(0, len(planes), width)
    parts = [planes[start : start + width] for start in starts]
    return [Slab(range(p.start - margin, p.start + width + margin), p) for p in parts]
