"""MATLAB files. Up to version 7 they are read whole; version 7.3 is HDF5 with reversed axes."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers import hdf5
from mrisbl.formats.containers.stored import Stored, in_memory

LOAD = """
import pickle, sys, scipy.io
try:
    with open(sys.argv[1], "rb") as file:
        outcome = scipy.io.loadmat(file)
except Exception as error:
    outcome = error
pickle.dump(outcome, sys.stdout.buffer)
"""
STOPPED = (-9, -15)  # the exit codes for SIGKILL and SIGTERM, which are no fault of the file


def read_variables(path: Path) -> dict[str, Any]:
    """Of a version 5 file. A zeroed block can crash SciPy, so it reads in a process of its own."""
    child = subprocess.run([sys.executable, "-P", "-c", LOAD, path], capture_output=True)
    if child.returncode in STOPPED:
        raise MemoryError(f"{path}: the system stopped its reader")
    if child.returncode:
        raise DataError("damaged or truncated (SciPy's reader crashed); copy it again")
    outcome = pickle.loads(child.stdout)
    if isinstance(outcome, Exception):
        raise outcome
    return {name: value for name, value in outcome.items() if not name.startswith("__")}


def list_version5(path: Path) -> dict[str, Stored]:
    return {
        name: in_memory(path, name, values)
        for variable, content in read_variables(path).items()
        for name, values in _numeric_parts(variable, content)
    }


def list_version73(path: Path) -> dict[str, Stored]:
    arrays = map(_as_matlab_shows, hdf5.list_arrays(path).values())
    return {stored.name: stored for stored in arrays}


def _numeric_parts(name: str, content: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in a variable, named as MATLAB would index them."""
    if not isinstance(content, np.ndarray):
        return
    if content.dtype.kind in "biufc":
        yield name, content
    elif content.dtype.names:
        for number, item in enumerate(content.ravel("F"), 1):
            prefix = name if content.size == 1 else f"{name}({number})"
            for field in content.dtype.names:
                yield from _numeric_parts(f"{prefix}.{field}", item[field])
    elif content.dtype.kind == "O":
        for number, item in enumerate(content.ravel("F"), 1):
            yield from _numeric_parts(f"{name}{{{number}}}", item)


def _as_matlab_shows(stored: Stored) -> Stored:
    return replace(
        stored,
        name=stored.name.replace("/", "."),
        shape=stored.shape[::-1],
        fetch=lambda key: stored.fetch(key[::-1]).T,
        axes=None,
    )
