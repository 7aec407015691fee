"""An array in a file, read in parts."""

import functools
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mrisbl.formats.axes import Axes, arrange
from mrisbl.formats.files import reading
from mrisbl.formats.limits import MAX_SAMPLES, check_length, check_limit

Key = tuple[int | slice, ...]  # one entry for each axis
Opener = Callable[[], AbstractContextManager[Any]]

COMPLEX_FIELDS = ({"r", "i"}, {"real", "imag"}, {"re", "im"}, {"real", "imaginary"})


@dataclass(frozen=True)
class Stored:
    path: Path
    name: str
    shape: tuple[int, ...]  # in the order that the format's own tools show
    dtype: np.dtype
    fetch: Callable[[Key], np.ndarray]  # gives an array that the caller may change
    axes: tuple[str, ...] | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c" or self.dtype.names is not None

    def read(self, key: Key | None = None) -> np.ndarray:
        with reading(self.path):
            if key is None:
                check_limit("elements", math.prod(self.shape), MAX_SAMPLES)
                key = (slice(None),) * len(self.shape)
            values = np.asarray(self.fetch(key))
            if values.dtype.names is None:
                return values.astype(values.dtype.newbyteorder("="), copy=False)
            real, imaginary = sorted(values.dtype.names, key=lambda name: name[0] not in "rR")
            return join_parts(values[real], values[imaginary])

    def read_part(
        self, axes: Axes, where: Mapping[str, int | slice], wanted: tuple[str, ...]
    ) -> np.ndarray:
        """The part at `where`, with the `wanted` axes. `axes` names the array's own."""
        key = tuple(where.get(axis or "", slice(None)) for axis in axes)
        left = [axis for axis, entry in zip(axes, key, strict=True) if isinstance(entry, slice)]
        return arrange(self.read(key), left, wanted)


Origin = Path | Stored  # a file, or an array that a caller holds; either names itself in messages


def join_parts(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    joined = np.empty_like(real, np.complex128 if real.itemsize > 4 else np.complex64)
    joined.real, joined.imag = real, imaginary
    return joined


def is_numeric(dtype: np.dtype) -> bool:
    if dtype.names is None:
        return dtype.kind in "biufc"
    parts_are_real = all(dtype[name].kind in "iuf" for name in dtype.names)
    return parts_are_real and {name.lower() for name in dtype.names} in COMPLEX_FIELDS


def in_memory(path: Path, name: str, values: np.ndarray) -> Stored:
    return Stored(path, name, values.shape, values.dtype, lambda key: np.array(values[key]))


def mapped(
    locate: Callable[[], Any],
    offset: int,
    shape: tuple[int, ...],
    dtype: np.dtype,
    order: Literal["C", "F"],
) -> Callable[[Key], np.ndarray]:
    """Read raw bytes through a map that is dropped each time, so that memory follows the part."""
    lock = threading.Lock()

    def fetch(key: Key) -> np.ndarray:
        with lock:
            whole = np.memmap(locate(), dtype, "r", offset, shape, order)
        return np.array(whole[key])

    return fetch


def unpacked(open_stream: Opener, needed_bytes: int) -> Callable[[], Any]:
    """Unpack a compressed stream once, on first use, into a temporary file without a name."""

    @functools.cache
    def locate() -> Any:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(locate, file.close)
        with open_stream() as stream:
            shutil.copyfileobj(stream, file)
        file.flush()
        check_length(os.fstat(file.fileno()).st_size, needed_bytes)
        return file

    return locate
