"""What `mrisbl recon` does, on arrays. `docs/python.md` has examples."""

import multiprocessing
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.assembly import Assembly
from mrisbl.formats.axes import COIL_PARTS, PARTS, arrange, encoded_names, grid_axes, name_axes
from mrisbl.formats.containers.stored import Stored, in_memory, is_numeric
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.result import Verdict
from mrisbl.mri.settings import make_settings
from mrisbl.run.executor import local_workers
from mrisbl.run.plan import GivenNoise, Plan
from mrisbl.run.record import failures, run_record
from mrisbl.run.resources import affordable, allotted_cores, parse_size, result_bytes
from mrisbl.run.solve import solve
from mrisbl.run.units import chosen_units
from mrisbl.scan import ENCODED_AXES, Index, Scan

READ_OPTIONS = (
    *("centre_in_corner", "mask_centre_in_corner", "origin_in_corner"),
    *("readout_transformed", "coil_images", "trajectory_units", "matrix"),
)


@dataclass(frozen=True)
class Images:
    """Arrays with the input's axes, in its order, without the coil.

    The error maps are None for methods that have no posterior.
    """

    axes: tuple[str | None, ...]  # None for an axis of length 1 that was given no name
    diagnostics: dict[str, Any]  # as in recon.json
    mean: np.ndarray
    variance: np.ndarray | None = None  # E|x − mean|²
    magnitude_std: np.ndarray | None = None
    phase_std: np.ndarray | None = None  # radians
    sets: np.ndarray | None = None  # (set, *axes), where two sets of coil maps were needed
    draws: np.ndarray | None = None  # (draw, *axes) less the mean, if `draws` was given

    @property
    def verdict(self) -> Verdict:
        """Either "passed", or "failed" if any slice, slab or volume failed its checks."""
        return self.diagnostics["verdict"]

    @property
    def failures(self) -> list[str]:
        """For each unit that failed, its name and the likely cause. Its error bars are infinite."""
        return failures(self.diagnostics["units"])


def reconstruct(
    kspace: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    axes: str | Sequence[str] | None = None,
    maps: ArrayLike | None = None,
    trajectory: ArrayLike | None = None,
    noise: ArrayLike | None = None,
    threads: int | None = None,
    memory: str | None = None,
    **settings: Any,
) -> Images:
    """Reconstruct centred, complex k-space, with error bars. No argument is modified.

    Args:
        kspace: Complex samples. On a grid, the centre is at `size // 2`.
        mask: 1 where a sample was measured. Without it, zeros count as unmeasured.
        axes: A name for each axis, as "contrast,coil,y,x". Only a single plane can go without.
        maps: (coil, *grid) sensitivities. Without them they are estimated.
        trajectory: (shot, sample, axis) positions of non-Cartesian data, in `trajectory_units`.
        noise: In the units of `kspace`, the standard deviation of a complex sample, once or for
            each contrast; or the (coil, coil) covariance; or (coil, sample) noise.
        threads: The most processes that solve at once. By default, one for each allotted core.
        memory: A limit, such as "8G".
        **settings: Any key of `--config`, and the options that describe the array.

    Returns:
        The images. A unit that fails its checks gives a warning, and sets their `verdict`.

    Raises:
        ValueError: For bad input.
    """
    if threads is not None and threads < 1:
        raise UsageError("threads must be at least 1")
    options = ReadOptions(
        mask=None if mask is None else _stored("mask", mask),
        maps=None if maps is None else _stored("maps", maps),
        trajectory=None if trajectory is None else _stored("trajectory", trajectory),
        axes=axes if axes is None or isinstance(axes, str) else ",".join(axes),
        **{name: settings.pop(name) for name in READ_OPTIONS if name in settings},
    )
    chosen = make_settings(
        {k: v.item() if isinstance(v, np.generic) else v for k, v in settings.items()}
    )
    stored = _stored("kspace", kspace)
    scan = open_scan([stored], options)
    plan = Plan(
        scan, chosen_units(scan, None), chosen, _noise(noise), keep_draws=bool(chosen.draws)
    )
    limit = None if memory is None else parse_size(str(memory))
    if multiprocessing.current_process().daemon:  # as in a Pool, where it may start no process
        threads = 1
    cost = affordable(plan, threads or allotted_cores(), limit, result_bytes(plan))
    labels: dict[str, Sequence[str]] = {}

    def allocate(name: str, axes: Sequence[str], shape: Index, dtype: np.dtype) -> np.ndarray:
        labels[name] = axes
        return np.zeros(shape, dtype)

    assembly = Assembly(scan, plan.indices, allocate)
    records = {}
    with local_workers(cost.at_once, chosen.device) as workers:
        for solved in workers.map(solve, map(plan.read, plan.units)):
            solved.add_to(assembly)
            records[solved.unit] = solved.record
    assembly.finish()
    record = run_record(scan, chosen, [], [records[unit] for unit in plan.units])
    for failure in failures(record["units"]):
        warnings.warn(f"mrisbl: checks failed for {failure}", stacklevel=2)
    given, renamed = _image_axes(stored, options, scan)
    images = {
        name: arrange(array, labels[name], [*{"set", "draw"} & set(labels[name]), *renamed])
        for name, array in assembly.arrays.items()
        if name != "mask"
    }
    return Images(given, record, **images)


def _stored(name: str, values: ArrayLike) -> Stored:
    array = np.asarray(values)
    if not is_numeric(array.dtype):
        raise DataError(f"{name} must be an array of numbers; `mrisbl recon` reads files")
    return in_memory(Path(name), name, array)


def _noise(noise: ArrayLike | None) -> GivenNoise:
    if noise is None:
        return None
    stored = _stored("noise", noise)
    return stored if stored.is_complex or len(stored.shape) > 1 else stored.read()


def _image_axes(
    stored: Stored, options: ReadOptions, scan: Scan
) -> tuple[tuple[str | None, ...], list[str]]:
    """As the caller named them, and as the scan does, where an unused one has no name."""
    names = name_axes(stored.shape, None, options.axes)
    given = tuple(name for name in names if name not in ("coil", PARTS, COIL_PARTS))
    if scan.shots:
        outer = [name for name in given if name in scan.sizes and name != "z"]
        if "slice" in scan.sizes and "slice" not in given:  # the partitions of a stack
            return (*outer, *ENCODED_AXES), [*filter(None, outer), "slice", "y", "x"]
        given = (*outer, *grid_axes(scan.sizes))
        return given, [name or "" for name in given]
    encoded = encoded_names({n: size for n, size in zip(names, stored.shape, strict=True) if n})
    return given, [encoded.get(name, "") if name in ENCODED_AXES else name or "" for name in given]
