"""The slices that a design learns from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats.domains import has_whole_readouts
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.masks import is_fully_sampled
from mrisbl.formats.options import ReadOptions
from mrisbl.mri.design.candidates import GridCandidates, ShotCandidates
from mrisbl.mri.design.greedy import Slice
from mrisbl.mri.design.planes import planes
from mrisbl.mri.noncartesian import prepared
from mrisbl.run.plan import known_noise
from mrisbl.run.units import chosen_units, unit_position
from mrisbl.scan import Index, Measurement, Scan

SLICES_PER_SCAN = 3


def open_scans(paths: Sequence[Path], join: int, options: ReadOptions) -> list[tuple[Path, Scan]]:
    """Each `join` paths in turn are the contrasts of one scan, which goes by its first path."""
    if len(paths) % join:
        raise UsageError(f"--join {join} needs a multiple of {join} inputs, not {len(paths)}")
    groups = [paths[start : start + join] for start in range(0, len(paths), join)]
    return [(group[0], open_scan(group, options)) for group in groups]


def scan_candidates(scan: Scan, points: bool) -> GridCandidates:
    if scan.shots:
        path = scan.read((0,) * len(scan.stack_shape)).trajectory
        assert path is not None
        return ShotCandidates(scan.shots[:1], path[0])
    return GridCandidates(scan.grid[:2] if points or len(scan.grid) == 3 else scan.grid[:1])


def read_slices(
    path: Path, scan: Scan, numbers: list[int] | None, points: bool, must_be_full: bool
) -> list[Slice]:
    """Those that `numbers` name, or a few from all over the scan; planes, if it is 3-D."""
    is_volume = len(scan.grid) == 3
    with concerning(path):
        indices = _indices(scan, numbers)
        if is_volume:
            indices = [indices[len(indices) // 2]]
        units = [unit for unit in map(scan.read, indices) if all(map(np.any, unit.counts))]
        if not units:
            raise DataError("a contrast of the slices used is empty; choose others with --slices")
        for unit in units if not scan.shots else ():
            if must_be_full:
                _require_full(unit)
            elif (is_volume or not points) and not has_whole_readouts(unit.mask):
                advice = "only whole readouts can be ranked" if is_volume else "add --points"
                raise UsageError(f"its lines have gaps along x; {advice}")
    if scan.shots:
        units = list(map(prepared, units))
        if any(unit.trajectory is None for unit in units):
            raise DataError(f"{path}: its shots lie on the grid; save it as Cartesian k-space")
    elif is_volume:
        units = planes(units[0], SLICES_PER_SCAN)
    noise = known_noise(scan)
    return [(unit, noise) for unit in units]


def _indices(scan: Scan, numbers: list[int] | None) -> list[Index]:
    """Repetitions and frames add little, so a slice is taken once."""
    by_slice = {unit_position(scan, i).get("slice"): i for i in chosen_units(scan, numbers)[::-1]}
    indices = sorted(by_slice.values())
    if numbers or len(indices) <= SLICES_PER_SCAN:
        return indices
    parts = SLICES_PER_SCAN + 1
    return [indices[len(indices) * part // parts] for part in range(1, parts)]


def _require_full(unit: Measurement) -> None:
    if not all(map(is_fully_sampled, unit.mask)):
        raise DataError(
            f"is undersampled ({unit.mask.mean():.0%} measured); a design needs fully sampled "
            "scans, but `mrisbl design --next N` ranks what this one should measure next"
        )
