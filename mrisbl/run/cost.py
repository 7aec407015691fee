"""The memory and time that a plan needs, and how many of its units can run at once."""

import math
from dataclasses import dataclass

import psutil

from mrisbl.errors import UsageError
from mrisbl.linalg.devices import free_gpu_bytes
from mrisbl.run.budget import Budget, memory_budget, size_text
from mrisbl.run.hybrid import SPOOL_BYTES, coil_bytes, coils_per_batch
from mrisbl.run.plan import Plan

LIBRARY_BYTES = 150 << 20
FORK_BYTES = 80 << 20  # libraries and kernels that each fork loads for itself
GPU_FACTOR = 4  # a GPU holds all contrasts' coil images at once, and several draws
OVERHANG = 1.5  # non-Cartesian data are solved on a wider grid; this much is allowed for
# The prior's memory and the time, relative to the default's.
MODEL_FACTORS = {
    "zero-filled": (0.05, 0.1),
    "sense": (0.15, 0.5),
    "differences": (0.4, 2.0),
    "orthogonal": (0.8, 40.0),
    "map": (0.8, 4.0),
    "vb": (0.8, 4.0),
}


@dataclass(frozen=True)
class Cost:
    at_once: int  # units; 1 if not even that fits
    peak_bytes: int
    seconds: float
    budget: Budget

    @property
    def fits(self) -> bool:
        return self.peak_bytes <= self.budget.size

    def __str__(self) -> str:
        time = f"{self.seconds / 60:.0f} min" if self.seconds > 99 else f"{self.seconds:.0f} s"
        return (
            f"about {time} and up to {size_text(self.peak_bytes)}, solving {self.at_once} at a "
            f"time; the limit is {size_text(self.budget.size)} ({self.budget.source})"
        )


def estimate(plan: Plan, threads: int, memory: int | None, held_bytes: int = 0) -> Cost:
    """With as many units at once as fit. `held_bytes` are needed besides, throughout."""
    budget = memory_budget(memory, min(threads, 2 * len(plan.units)))  # a unit can use two cores
    unit_bytes, unit_seconds = _unit_cost(plan)
    base = psutil.Process().memory_info().rss + LIBRARY_BYTES + held_bytes + _volume_bytes(plan)
    for at_once in range(min(threads, len(plan.units)), 0, -1):
        seconds = 1 + unit_seconds * math.ceil(len(plan.units) / at_once)
        forks = FORK_BYTES * at_once * (plan.can_fork and at_once > 1)
        cost = Cost(at_once, base + forks + at_once * unit_bytes, seconds, budget)
        if cost.fits:
            break
    return cost


def affordable(plan: Plan, threads: int, memory: int | None, held_bytes: int = 0) -> Cost:
    if plan.settings.device == "cuda":
        threads = min(threads, max(free_gpu_bytes() // (GPU_FACTOR * _unit_cost(plan)[0]), 1))
    cost = estimate(plan, threads, memory, held_bytes)
    if not cost.fits:
        why = ""
        if len(plan.unit_grid) == 3 and not plan.slabs:
            why = " (without whole readouts along x, a volume cannot be cut into slabs)"
        raise UsageError(
            f"needs up to {size_text(cost.peak_bytes)}{why}, but the limit is "
            f"{size_text(cost.budget.size)} ({cost.budget.source}); allow more memory"
        )
    return cost


def result_bytes(plan: Plan) -> int:
    """Of all the images, if they are kept in memory."""
    n_draws = plan.keep_draws * (plan.settings.draws or 0)
    pixels = len(plan.indices) * plan.scan.sizes.get("contrast", 1) * math.prod(plan.scan.grid)
    return pixels * (21 + 8 * n_draws)


def _unit_cost(plan: Plan) -> tuple[int, float]:
    """Fitted to simulated scans of 1 to 8 contrasts and 1 to 32 coils.

    Whether a second set of maps is needed shows only later, so the memory allows for one.
    """
    settings, grid = plan.settings, plan.unit_grid
    contrasts, coils = (plan.scan.sizes.get(axis, 1) for axis in ("contrast", "coil"))
    memory_factor, time_factor = MODEL_FACTORS.get(settings.model, (1.0, 1.0))
    if settings.model == "pooled":
        memory_factor *= (1 if len(grid) == 2 else 0.8) * max(1, 0.5 + (settings.levels or 0) / 4)
        memory_factor *= settings.map_sets if coils > 1 and not plan.scan.shots else 1
    joint, draws = 1 if settings.independent else contrasts, settings.draws or 0
    size = memory_factor * (400 + 900 * joint) + contrasts * (25 * coils + 32 * draws) + 30 * coils
    microseconds = (time_factor + 0.07 * draws) * (1 + contrasts * (3 + 0.1 * coils))
    microseconds *= 1 if len(grid) == 2 else 1.5
    if shots := plan.scan.shots:
        size = (size + 12 * 2 ** len(grid) * coils) * OVERHANG ** len(grid)
        size += 48 * contrasts * coils * math.prod(shots) / math.prod(grid)
        microseconds *= 2 * 4 ** (len(grid) - 1)
    return int(size * math.prod(grid)), 1e-6 * microseconds * math.prod(grid)


def _volume_bytes(plan: Plan) -> int:
    """To read a volume's coils in batches, and to keep its lines until they go to a file."""
    if not plan.slabs:
        return 0
    each = coil_bytes(plan.scan)
    whole = each * plan.scan.sizes.get("coil", 1)
    return each * (2 * coils_per_batch(plan.scan) + 2) + 2 * min(whole, SPOOL_BYTES)
