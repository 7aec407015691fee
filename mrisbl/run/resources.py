"""The cores and memory that a run may use, and how many of its units fit at once."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import loky
import psutil

from mrisbl.errors import TooLargeError, UsageError
from mrisbl.linalg.devices import free_gpu_bytes
from mrisbl.mri.volumes import SPOOL_BYTES, coil_bytes, coils_per_batch
from mrisbl.run.executor import QUEUED
from mrisbl.run.plan import Plan

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIBRARY_BYTES = 150 << 20  # that each process has yet to load
UNFILLED_ADDRESSES = 650 << 20  # that libraries and threads reserve but never fill
# Complex images that a solve holds at its peak, for each contrast.
IMAGES_PER_SET, IMAGES_PER_COIL, IMAGES_PER_DRAW = 130, 4, 4
OVERHANG = 1.5  # non-Cartesian data are solved on a wider grid; this much is allowed for
GPU_FACTOR = 4  # a GPU holds all contrasts' coil images at once, and several draws
GPU_CONTEXT_BYTES = 1 << 30  # of each process


@dataclass(frozen=True)
class Budget:
    size: int  # bytes
    source: str

    def __str__(self) -> str:
        return f"the limit is {size_text(self.size)} ({self.source})"


@dataclass(frozen=True)
class Cost:
    at_once: int  # units; 1 if not even that fits
    peak_bytes: int
    budget: Budget

    @property
    def fits(self) -> bool:
        return self.peak_bytes <= self.budget.size

    def __str__(self) -> str:
        return f"up to {size_text(self.peak_bytes)}, {self.at_once} at a time; {self.budget}"


def allotted_cores() -> int:
    """SLURM does not always bind a job to its cores, so its word counts beside the affinity."""
    cores = loky.cpu_count()
    return min(cores, _slurm_number("SLURM_CPUS_PER_TASK") or cores)


def memory_budget(asked: int | None) -> Budget:
    """The least of all the limits on this process, and of the bytes `asked` for."""
    process = psutil.Process()
    held = process.memory_info()
    budgets = [Budget(psutil.virtual_memory().available + held.rss, "available memory")]
    budgets += [Budget(size, "the cgroup's limit") for size in _cgroup_limits()]
    if hasattr(process, "rlimit") and (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        unfilled = held.vms - held.rss + UNFILLED_ADDRESSES
        budgets.append(Budget(max(addresses - unfilled, 0), "ulimit -v"))
    cores = _slurm_number("SLURM_CPUS_PER_TASK") or _slurm_number("SLURM_CPUS_ON_NODE") or 1
    for name, times in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", cores)):
        if mebibytes := _slurm_number(name):
            budgets.append(Budget(mebibytes * times << 20, name))
    if asked is not None:
        budgets.append(Budget(asked, "--memory"))
    return min(budgets, key=lambda budget: budget.size)


def unit_bytes(plan: Plan) -> int:
    """The most that one solve holds. It allows for a second set of maps, which shows later."""
    scan, settings, grid = plan.scan, plan.settings, plan.unit_grid
    contrasts, coils = (scan.sizes.get(axis, 1) for axis in ("contrast", "coil"))
    may_fold = settings.model == "pooled" and coils > 1 and not scan.shots
    sets = settings.map_sets if may_fold else 1
    depth = max(1, 0.5 + (settings.levels or 0) / 4)  # wavelet levels beyond two add bands
    images = IMAGES_PER_SET * sets * depth + IMAGES_PER_DRAW * (settings.draws or 0)
    # The Toeplitz form of non-Cartesian data pads each coil image to twice the width.
    images += coils * (IMAGES_PER_COIL + (2 ** len(grid) if scan.shots else 0))
    pixels = math.prod(grid) * (OVERHANG ** len(grid) if scan.shots else 1)
    return int(8 * contrasts * pixels * images) + 2 * task_bytes(plan)


def task_bytes(plan: Plan) -> int:
    """Of a unit that waits for a worker: its samples, and their copy on the way."""
    contrasts, coils = (plan.scan.sizes.get(axis, 1) for axis in ("contrast", "coil"))
    return 2 * 8 * contrasts * coils * math.prod(plan.scan.shots or plan.unit_grid)


def result_bytes(plan: Plan) -> int:
    """Of all the images, if they are kept in memory."""
    n_draws = plan.keep_draws * (plan.settings.draws or 0)
    pixels = len(plan.indices) * plan.scan.sizes.get("contrast", 1) * math.prod(plan.scan.grid)
    return pixels * (21 + 8 * n_draws)


def estimate(plan: Plan, cores: int, memory: int | None, held_bytes: int = 0) -> Cost:
    """With as many units at once as fit. `held_bytes` are needed besides, throughout."""
    budget = memory_budget(memory)
    own = psutil.Process().memory_info().rss + LIBRARY_BYTES + held_bytes + _volume_bytes(plan)
    worker = LIBRARY_BYTES + unit_bytes(plan) + QUEUED * task_bytes(plan)
    at_once = min(cores, len(plan.units), (budget.size - own) // worker)
    if at_once < 2:  # this process solves them itself
        return Cost(1, own + unit_bytes(plan), budget)
    return Cost(at_once, own + at_once * worker, budget)


def tasks_that_fit(plan: Plan, memory: int | None) -> int:
    """While they wait for a cluster. Half the memory is left for reading and for the results."""
    return max(memory_budget(memory).size // 2 // task_bytes(plan), 1)


def affordable(plan: Plan, cores: int, memory: int | None, held_bytes: int = 0) -> Cost:
    """The same estimate, which must fit."""
    if plan.settings.device == "cuda":
        each = GPU_FACTOR * unit_bytes(plan) + GPU_CONTEXT_BYTES
        cores = min(cores, free_gpu_bytes() // each)
    cost = estimate(plan, cores, memory, held_bytes)
    if not cost.fits:
        why = ""
        if len(plan.unit_grid) == 3 and not plan.slabs:
            why = " (without whole readouts along x, a volume cannot be cut into slabs)"
        raise TooLargeError(
            f"needs up to {size_text(cost.peak_bytes)}{why}, but {cost.budget}; allow more memory"
        )
    return cost


def parse_size(text: str) -> int:
    """Such as 8G or 512 MB, in powers of 1024 as SLURM reads them. The unit is never guessed."""
    if not (match := re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([MGT])(I?B)?\s*", text.upper())):
        raise UsageError(f"--memory takes a size with its unit, as 8G or 500M, not {text!r}")
    return int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2])))


def size_text(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def _cgroup_limits() -> Iterator[int]:
    """Those of every group above this process, in both versions of the interface."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((CGROUP_ROOT / controllers / folder / name).read_text())


def _slurm_number(name: str) -> int:
    """0 if the variable is not set."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


def _volume_bytes(plan: Plan) -> int:
    """To read a volume's coils in batches, and to keep its lines until they go to a file."""
    if not plan.slabs:
        return 0
    each = coil_bytes(plan.scan)
    whole = each * plan.scan.sizes.get("coil", 1)
    return each * (2 * coils_per_batch(plan.scan) + 2) + 2 * min(whole, SPOOL_BYTES)
