"""Time and peak memory of a call, of a program, and of `mrisbl recon`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil

from mrisbl.errors import MrisblError
from mrisbl.formats.result import open_result
from mrisbl.formats.writers import write_kspace

T = TypeVar("T")

MRISBL = (sys.executable, "-P", "-m", "mrisbl")
SAMPLING_INTERVAL = 0.1  # seconds between looks at a program's memory; each takes a millisecond


@dataclass(frozen=True)
class Times:
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float  # resident, summed over the program's processes


@dataclass(frozen=True)
class Run:
    usage: Usage
    job_seconds: float  # from opening the input to the last output, as the command reports
    mean: np.ndarray
    magnitude_std: np.ndarray


def measure_call(function: Callable[[], T]) -> tuple[T, Times]:
    start, cpu_start = time.perf_counter(), time.process_time()
    value = function()
    return value, Times(time.perf_counter() - start, time.process_time() - cpu_start)


def allocated_mb(function: Callable[[], object]) -> float:
    """The peak of what a call allocates through Python and NumPy. Tracing slows the call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure_command(command: Sequence[object], variables: Mapping[str, str] | None = None) -> Usage:
    """Run a program to its end, start-up included, with `variables` added to its environment."""
    words, environment = [str(word) for word in command], {**os.environ, **(variables or {})}
    start, peak, messages = time.perf_counter(), 0, None
    with psutil.Popen(
        words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as program:
        while messages is None:
            try:
                _, messages = program.communicate(timeout=SAMPLING_INTERVAL)
            except subprocess.TimeoutExpired:
                with suppress(psutil.NoSuchProcess):  # one has just ended
                    family = [program, *program.children(recursive=True)]
                    peak = max(peak, sum(process.memory_info().rss for process in family))
    seconds = time.perf_counter() - start
    if program.returncode:
        last_words = messages.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_words or "it may have run out of memory"
        raise MrisblError(f"{Path(words[0]).name} failed in the benchmark: {cause}")
    return Usage(seconds, peak / 1e6)


def measure_recon(
    kspace: np.ndarray,
    axes: Sequence[str],
    maps: np.ndarray | None = None,
    options: Sequence[object] = (),
    variables: Mapping[str, str] | None = None,
) -> Run:
    """Run the command on k-space with those `axes`, whose last are those of `maps`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_kspace(folder / "kspace.h5", kspace, axes)
        if maps is not None:
            write_kspace(folder / "maps.h5", maps, axes[-maps.ndim :])
            options = [*options, "--maps", folder / "maps.h5"]
        output = folder / "recon"
        command = [*MRISBL, "recon", folder / "kspace.h5", "-o", output, *options]
        usage = measure_command(command, variables)
        seconds = json.loads((output / "recon.json").read_bytes())["seconds"]
        return Run(usage, seconds, *map(open_result(output).read, ("mean", "magnitude_std")))
