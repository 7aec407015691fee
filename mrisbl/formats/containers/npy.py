"""NumPy's .npy files. Nothing is ever unpickled."""

import math
import warnings
from pathlib import Path
from typing import IO, Literal

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers.stored import Stored, check_length, is_numeric, mapped

Layout = tuple[int, tuple[int, ...], np.dtype, Literal["C", "F"]]  # offset, shape, type, order


def list_arrays(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file:
        layout = read_layout(file)
    _, shape, dtype, _ = layout
    if not is_numeric(dtype):
        what = "pickled Python objects, which are never loaded" if dtype.hasobject else "no numbers"
        raise DataError(f"holds {what}; save a numeric array")
    check_length(path.stat().st_size, length(layout))
    return {"array": Stored(path, "array", shape, dtype, mapped(lambda: path, *layout))}


def read_layout(file: IO[bytes]) -> Layout:
    header = np.lib.format
    is_first_version = header.read_magic(file) == (1, 0)
    read = header.read_array_header_1_0 if is_first_version else header.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):  # Python's own, about a damaged header
        shape, fortran_order, dtype = read(file)
    return file.tell(), shape, dtype, "F" if fortran_order else "C"


def length(layout: Layout) -> int:
    offset, shape, dtype, _ = layout
    return offset + math.prod(shape) * dtype.itemsize
