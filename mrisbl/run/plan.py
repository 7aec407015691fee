"""A scan as a list of units, each of which can be solved alone, anywhere and in any order."""

import functools
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrisbl.errors import concerning
from mrisbl.formats.assembly import Assembly
from mrisbl.linalg.arrays import central
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import Settings
from mrisbl.run.hybrid import HybridVolume, coil_batches
from mrisbl.run.noise import GivenNoise, known_noise
from mrisbl.run.readouts import WholeReadouts
from mrisbl.run.record import unit_record
from mrisbl.run.slabs import Slab, cut_slabs
from mrisbl.run.units import Unit, all_units, unit_name, unit_position
from mrisbl.scan import Index, Measurement, Progress, Reconstruction, Scan

# Shown a unit's data and its result on the solver's grid, before anything is dropped.
Observer = Callable[[Unit, Measurement, Reconstruction], None]


@dataclass(frozen=True)
class Solved:
    """All that is kept of a unit."""

    unit: Unit
    result: Reconstruction
    mask: np.ndarray | None  # of a volume, it comes with the first slab
    record: dict[str, Any]
    picture: bytes | None = None  # report.png, which comes with the middle unit

    def add_to(self, assembly: Assembly) -> None:
        index, slab = self.unit.index, self.unit.slab
        assembly.write(index, self.result, self.mask, slab.kept if slab else None)


class Plan:
    """The units depend on the scan alone, never on the machine."""

    def __init__(
        self,
        scan: Scan,
        indices: list[Index],
        settings: Settings,
        noise: GivenNoise = None,
        keep_maps: bool = False,
        keep_draws: bool = False,
        slabs: list[Slab] | None = None,  # where a run has already cut them
    ) -> None:
        self.scan, self.indices, self.settings = scan, indices, settings
        self.keep_maps, self.keep_draws = keep_maps, keep_draws
        self.slabs = _slabs(scan, self.indices[0]) if slabs is None else slabs
        self.units = all_units(indices, self.slabs)
        self._noise = known_noise(scan, noise)
        self._volume = functools.lru_cache(maxsize=2)(functools.partial(HybridVolume, scan))
        self._lock = threading.Lock()

    def __str__(self) -> str:
        noun = "slab" if self.slabs else "volume" if len(self.unit_grid) == 3 else "slice"
        return f"{len(self.units)} {noun}{'s' * (len(self.units) > 1)}"

    @property
    def can_fork(self) -> bool:
        """Slabs share their transformed volume, and a GPU cannot be handed to a fork."""
        return not self.slabs and self.settings.device == "cpu"

    @property
    def middle_unit(self) -> Unit:
        slab = self.slabs[len(self.slabs) // 2] if self.slabs else None
        return Unit(self.indices[len(self.indices) // 2], slab)

    @property
    def unit_grid(self) -> tuple[int, ...]:
        grid = self.scan.grid
        return (len(self.slabs[0].solved), *grid[:-1]) if self.slabs else grid

    def solve(self, unit: Unit, progress: Progress, observe: Observer | None = None) -> Solved:
        slab, position = unit.slab, unit_position(self.scan, unit.index)
        if slab:
            with self._lock:
                volume = self._volume(unit.index)
            measurement = volume.slab(slab.solved)
        else:
            measurement = self.scan.read(unit.index)
        rng = np.random.default_rng([self.settings.seed, *unit.key])
        name = unit_name(self.scan, unit.index)
        with concerning(name) if name else nullcontext():
            result = reconstruct_unit(measurement, self.settings, rng, self._noise, progress)
        if observe:
            observe(unit, measurement, result)
        result = result if self.keep_maps else replace(result, maps=None)
        result = result if self.keep_draws else replace(result, draws=None)
        if not slab:
            record = unit_record(position, float(measurement.mask.mean()), result.diagnostics)
            return Solved(unit, result, measurement.mask, record)
        place = {**position, "x": [slab.kept[0], slab.kept[-1]]}
        record = unit_record(place, volume.readouts.sampled_fraction, result.diagnostics)
        mask = volume.readouts.mask() if slab == self.slabs[0] else None
        return Solved(unit, slab.turned_back(result), mask, record)


def _slabs(scan: Scan, index: Index) -> list[Slab]:
    """None for 2-D or non-Cartesian data, or where gaps along x tie all planes together.

    One coil usually shows that there are no gaps, but its own zeros can look like some.
    """
    if len(scan.grid) != 3 or scan.shots or not scan.read_coils:
        return []
    kept = central(scan.grid, scan.image_shape)[-1]
    counts = np.zeros(1, np.uint16)
    for coil in coil_batches(scan, index, 1):
        counts = np.maximum(counts, coil.counts)
        if counts.any() and (readouts := WholeReadouts.of(counts)):
            return cut_slabs(
                scan.grid, len(counts), range(kept.start, kept.stop), readouts.are_partial
            )
    return []
