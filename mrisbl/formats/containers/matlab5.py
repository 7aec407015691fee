"""MATLAB files up to version 7. The format allows no partial reads."""

import io
import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from mrisbl.errors import DataError
from mrisbl.formats.containers.stored import Stored, check_length, in_memory

HEADER_BYTES = 128
MATRIX, COMPRESSED = 14, 15
NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
CHARACTERS, SPARSE, LAST_NUMERIC_CLASS = 4, 5, 15
IS_COMPLEX = 0x800


def list_arrays(path: Path) -> dict[str, Stored]:
    content = path.read_bytes()
    header = content[:HEADER_BYTES]
    order = "<" if header.endswith(b"IM") else ">"
    arrays = {}
    for kind, body in _elements(memoryview(content)[HEADER_BYTES:], order):
        if kind == COMPRESSED:
            kind, body = next(_elements(memoryview(zlib.decompress(body)), order))
        _check_matrix(body, order)
        alone = io.BytesIO(b"".join([header, struct.pack(f"{order}II", kind, len(body)), body]))
        with warnings.catch_warnings(action="ignore"):
            variables = scipy.io.loadmat(alone)
        for variable in (name for name in variables if not name.startswith("__")):
            for name, values in _numeric_parts(variable, variables[variable]):
                arrays[name] = in_memory(path, name, values)
    return arrays


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and the bytes of each tagged element."""
    at = 0
    while at < len(content):
        kind, length = struct.unpack_from(f"{order}II", content, at)
        if kind >> 16:  # up to four bytes, held in the tag itself
            yield kind & 0xFFFF, content[at + 4 : at + 4 + (kind >> 16)]
            at += 8
        else:
            check_length(len(content), at + 8 + length)
            yield kind, content[at + 8 : at + 8 + length]
            at += 8 + length + (0 if kind == COMPRESSED else -length % 8)


def _check_matrix(body: memoryview, order: str) -> None:
    """SciPy trusts the tags: a wrong type crashes it, and a wrong size makes it allocate."""
    if not (parts := list(_elements(body, order))):
        return
    (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
    kinds, array_class = [kind for kind, _ in parts], flags & 0xFF
    is_sound = len(parts[0][1]) == 8 and set(kinds) <= {*NUMBER_TYPES, MATRIX}
    if CHARACTERS <= array_class <= LAST_NUMERIC_CLASS:
        n_parts = 4 + bool(flags & IS_COMPLEX) + 2 * (array_class == SPARSE)
        is_sound &= len(parts) == n_parts and MATRIX not in kinds
    if array_class <= LAST_NUMERIC_CLASS and array_class != SPARSE:
        is_sound &= math.prod(np.frombuffer(parts[1][1], f"{order}u4").tolist()) <= len(body)
    if not is_sound:
        raise DataError("damaged: a variable's tags contradict each other; save it again")
    for kind, part in parts:
        if kind == MATRIX:
            _check_matrix(part, order)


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
