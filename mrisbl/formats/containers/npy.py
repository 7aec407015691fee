"""NumPy's .npy files and .npz archives. Nothing is ever unpickled."""

import functools
import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers.stored import Stored, is_numeric, mapped, unpacked
from mrisbl.formats.limits import check_backed, check_length

Layout = tuple[int, tuple[int, ...], np.dtype, Literal["C", "F"]]  # offset, shape, type, order


def list_arrays(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file:
        layout = _read_layout(file)
    _, shape, dtype, _ = layout
    if not is_numeric(dtype):
        what = "pickled Python objects, which are never loaded" if dtype.hasobject else "no numbers"
        raise DataError(f"holds {what}; save a numeric array")
    check_length(path.stat().st_size, _length(layout))
    return {"array": Stored(path, "array", shape, dtype, mapped(lambda: path, *layout))}


def list_archive(path: Path) -> dict[str, Stored]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            check_backed(member.file_size, path.stat().st_size)
            with archive.open(member) as file:
                layout = _read_layout(file)
            _, shape, dtype, _ = layout
            if is_numeric(dtype):
                check_length(member.file_size, _length(layout))
                locate = unpacked(functools.partial(_open, path, member), _length(layout))
                name = member.filename.removesuffix(".npy")
                arrays[name] = Stored(path, name, shape, dtype, mapped(locate, *layout))
    return arrays


@contextmanager
def _open(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        yield file


def _read_layout(file: IO[bytes]) -> Layout:
    header = np.lib.format
    is_first_version = header.read_magic(file) == (1, 0)
    read = header.read_array_header_1_0 if is_first_version else header.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):  # Python's own, about a damaged header
        shape, fortran_order, dtype = read(file)
    return file.tell(), shape, dtype, "F" if fortran_order else "C"


def _length(layout: Layout) -> int:
    offset, shape, dtype, _ = layout
    return offset + math.prod(shape) * dtype.itemsize
