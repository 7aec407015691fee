"""A scan as a list of units, each of which is read into a task that can be solved anywhere."""

import functools

import numpy as np

from mrisbl.formats.containers.stored import Origin
from mrisbl.formats.noise import read_noise_covariance
from mrisbl.mri.calibration import Noise
from mrisbl.mri.phase_reference import scan_reference
from mrisbl.mri.settings import Settings
from mrisbl.mri.volumes import HybridVolume, slabs_of
from mrisbl.run.solve import Task
from mrisbl.run.units import Unit, all_units, middle_unit, unit_place
from mrisbl.scan import Index, Scan

GivenNoise = float | np.ndarray | Origin | None


class Plan:
    """The units depend on the scan alone, never on the machine.

    A run that is continued sets `slabs` and `phase_reference` to those that it began with.
    """

    def __init__(
        self,
        scan: Scan,
        indices: list[Index],
        settings: Settings,
        noise: GivenNoise = None,
        keep_maps: bool = False,
        keep_draws: bool = False,
    ) -> None:
        self.scan, self.indices, self.settings = scan, indices, settings
        self.keep_maps, self.keep_draws = keep_maps, keep_draws
        self.slabs = slabs_of(scan, indices[0])
        self._noise = known_noise(scan, noise)
        self._volume = functools.lru_cache(maxsize=1)(functools.partial(HybridVolume, scan))

    def __str__(self) -> str:
        noun = "slab" if self.slabs else "volume" if len(self.unit_grid) == 3 else "slice"
        return f"{len(self.units)} {noun}{'s' * (len(self.units) > 1)}"

    @property
    def units(self) -> list[Unit]:
        return all_units(self.indices, self.slabs)

    @property
    def unit_grid(self) -> tuple[int, ...]:
        grid = self.scan.grid
        return (len(self.slabs[0].solved), *grid[:-1]) if self.slabs else grid

    @functools.cached_property
    def phase_reference(self) -> np.ndarray:
        if self.slabs:
            return scan_reference(self.scan, lambda index: self._volume(index).centre)
        return scan_reference(self.scan, lambda index: self.scan.read(index).kspace)

    def read(self, unit: Unit) -> Task:
        if unit.slab:
            volume = self._volume(unit.index)
            measurement, sampled = volume.slab(unit.slab.solved), volume.readouts.sampled_fraction
            mask = volume.readouts.mask() if unit.slab == self.slabs[0] else None
        else:
            measurement = self.scan.read(unit.index)
            mask, sampled = measurement.mask, float(measurement.mask.mean())
        return Task(
            unit,
            measurement,
            self.settings,
            self._noise,
            self.phase_reference,
            record=unit_place(self.scan, unit) | {"sampled_fraction": sampled},
            dropped=("maps",) * (not self.keep_maps) + ("draws",) * (not self.keep_draws),
            mask=mask,
            is_shown=unit == middle_unit(self.indices, self.slabs),
        )


def known_noise(scan: Scan, given: GivenNoise = None) -> Noise | None:
    """What the user gives comes before the scan's own noise readouts."""
    n_contrasts, n_coils = (scan.sizes.get(axis, 1) for axis in ("contrast", "coil"))
    if isinstance(given, Origin):
        return Noise.given(read_noise_covariance(given, n_coils), n_contrasts, n_coils)
    if given is not None:
        return Noise.given(given, n_contrasts, n_coils)
    if scan.noise_covariance is not None:
        return Noise(scan.noise_covariance, exact=False, source="noise scan")
    return None
