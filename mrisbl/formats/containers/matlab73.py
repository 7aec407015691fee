"""MATLAB 7.3 files: HDF5 in which every array's axes are reversed."""

from dataclasses import replace
from pathlib import Path

from mrisbl.formats.containers import hdf5
from mrisbl.formats.containers.stored import Stored


def list_arrays(path: Path) -> dict[str, Stored]:
    arrays = map(_as_matlab_shows, hdf5.list_arrays(path).values())
    return {stored.name: stored for stored in arrays}


def _as_matlab_shows(stored: Stored) -> Stored:
    return replace(
        stored,
        name=stored.name.replace("/", "."),
        shape=stored.shape[::-1],
        fetch=lambda key: stored.fetch(key[::-1]).T,
        axes=None,
    )
