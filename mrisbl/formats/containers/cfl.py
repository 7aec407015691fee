"""BART's pair of files: sizes in NAME.hdr, column-major complex64 in NAME.cfl."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers.stored import Stored, mapped
from mrisbl.formats.files import atomic_write, read_text
from mrisbl.formats.limits import check_length

DTYPE = np.dtype("<c8")
DIMENSIONS = {
    **{"x": 0, "y": 1, "z": 2, "coil": 3, "contrast": 5},
    **{"frame": 10, "repetition": 11, "slice": 13},
}
N_DIMENSIONS = 16


def list_arrays(path: Path) -> dict[str, Stored]:
    sections = _read_header(path.with_suffix(".hdr"))
    if "Dimensions" not in sections:
        raise DataError("its .hdr file has no '# Dimensions' line, so it is not BART's")
    shape = tuple(int(size) for size in sections["Dimensions"].split())
    shape += (1,) * (3 - len(shape))
    payload = data_file(path)
    if payload.parent.resolve() != path.parent.resolve():
        raise DataError("its .hdr file names data in another folder; put the two together")
    if not payload.is_file():
        raise DataError(f"its data file {payload.name} is missing; copy both files")
    held, needed = payload.stat().st_size, math.prod(shape) * DTYPE.itemsize
    check_length(held, needed)
    if held > needed:
        raise DataError(f"holds {held:,} bytes where its .hdr file declares {needed:,}")
    names = {dimension: axis for axis, dimension in DIMENSIONS.items()}
    axes = tuple(names.get(number, f"dimension {number}") for number in range(len(shape)))
    fetch = mapped(lambda: payload, 0, shape, DTYPE, "F")
    return {"array": Stored(path, "array", shape, DTYPE, fetch, axes)}


def data_file(path: Path) -> Path:
    """NAME.cfl, unless the header names another."""
    sections = _read_header(path.with_suffix(".hdr"))
    return path.parent / sections.get("Data", path.with_suffix(".cfl").name)


@contextmanager
def create(path: Path, sizes: Mapping[str, int], overwrite: bool) -> Iterator[tuple[Path, list]]:
    """Write the header. Yield the data file, and its axes from slowest to fastest."""
    shape = [1] * N_DIMENSIONS
    for axis, size in sizes.items():
        shape[DIMENSIONS[axis]] = size
    with (
        atomic_write(path.with_suffix(".hdr"), overwrite) as header,
        atomic_write(path, overwrite) as payload,
    ):
        header.write_text(f"# Dimensions\n{' '.join(map(str, shape))}\n")
        yield payload, sorted(sizes, key=DIMENSIONS.__getitem__, reverse=True)


def _read_header(path: Path) -> dict[str, str]:
    """The first line of each section."""
    if not path.is_file():
        raise DataError(f"its header {path.name} is missing; copy both files")
    lines = [line.strip() for line in read_text(path, errors="replace").splitlines()]
    lines = [line for line in lines if line]
    pairs = itertools.pairwise(lines)
    return {title[1:].strip(): body for title, body in pairs if title.startswith("#")}
