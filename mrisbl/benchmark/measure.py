"""Time and peak memory of a command or of a call."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mrisbl.errors import MrisblError

T = TypeVar("T")

MEGABYTES_PER_RSS_UNIT = 1e-6 if sys.platform == "darwin" else 1024e-6

# A child inherits its parent's peak memory, so a parent that is as small as possible starts it.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""
CALLER = """
import pathlib, pickle, sys
path = pathlib.Path(sys.argv[1])
function, arguments = pickle.loads(path.read_bytes())
path.write_bytes(pickle.dumps(function(*arguments)))
"""


@dataclass(frozen=True)
class Cost:
    """`dataclasses.asdict` makes it part of a row."""

    seconds: float
    cpu_seconds: float
    peak_mb: float  # of the largest process, if there are several


def measure_command(command: Sequence[object], variables: Mapping[str, str] | None = None) -> Cost:
    """Run a program to its end, start-up included, with `variables` added to its environment."""
    words = [str(word) for word in command]
    launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, *words]
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(launch, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2] or "it may have run out of memory"
        raise MrisblError(f"{Path(words[0]).name} failed in the benchmark: {last_words}")
    seconds, cpu_seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, cpu_seconds, peak * MEGABYTES_PER_RSS_UNIT)


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    """Call a module-level function in a new interpreter, which has no earlier peak of memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call")
        path.write_bytes(pickle.dumps((function, arguments)))
        measure_command([sys.executable, "-P", "-c", CALLER, path])
        return pickle.loads(path.read_bytes())


def measure_call(function: Callable[[], T]) -> tuple[T, Cost]:
    """The memory is the rise of this process's peak: use it under `in_fresh_process`."""

    def clocks() -> tuple[float, float, float]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MEGABYTES_PER_RSS_UNIT
        return time.perf_counter(), time.process_time(), peak

    before = clocks()
    value = function()
    return value, Cost(*(end - start for start, end in zip(before, clocks(), strict=True)))
