"""How much memory this process may hold."""

import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mrisbl.errors import UsageError
from mrisbl.run.workers import slurm_number

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Address space that is reserved but never filled: by libraries yet to load, and by each thread.
LIBRARY_ADDRESSES, THREAD_ADDRESSES = 350 << 20, 150 << 20


@dataclass(frozen=True)
class Budget:
    size: int  # bytes
    source: str


def memory_budget(asked: int | None, threads: int) -> Budget:
    held = psutil.Process().memory_info()
    budgets = [Budget(psutil.virtual_memory().available + held.rss, "available memory")]
    budgets += [Budget(size, "the cgroup's limit") for size in _cgroup_limits()]
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        unfilled = held.vms - held.rss + LIBRARY_ADDRESSES + threads * THREAD_ADDRESSES
        budgets.append(Budget(max(addresses - unfilled, 0), "ulimit -v"))
    cores = slurm_number("SLURM_CPUS_PER_TASK") or slurm_number("SLURM_CPUS_ON_NODE") or 1
    for name, times in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", cores)):
        if mebibytes := slurm_number(name):
            budgets.append(Budget(mebibytes * times << 20, name))
    if asked is not None:
        budgets.append(Budget(asked, "--memory"))
    return min(budgets, key=lambda budget: budget.size)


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
