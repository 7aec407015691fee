"""HDF5 files, read without locks and without following anything into another file."""

import io
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import split_names
from mrisbl.formats.containers.stored import Key, Stored, is_numeric
from mrisbl.formats.files import atomic_write
from mrisbl.formats.limits import check_backed

ATTRIBUTES = (
    *("affine", "voxel_size", "crop", "counts", "calibration", "noise_covariance"),
    *("trajectory", "matrix", "units"),
)
HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
HEAP_ENTRY = struct.Struct("<H6xQ")  # an object's index and size; a heap's own header is as long

# Handles to one file share their datasets, and closing one can crash a read through another.
_ONE_READER = threading.RLock()


class _HangGuard(io.FileIO):
    """HDF5 loops for ever on a heap with a zeroed block, so it is never handed one.

    Heaps hold all data of variable length: text attributes, XML headers and ISMRMRD readouts.
    """

    def readinto(self, buffer: Any) -> int:
        start, length = self.tell(), super().readinto(buffer) or 0
        if bytes(memoryview(buffer)[:8]) == HEAP_SIGNATURE:
            at, end = start + HEAP_ENTRY.size, start + self._entry(start)[1]
            while at + HEAP_ENTRY.size <= end:
                index, size = self._entry(at)  # index 0 is free space, whose size has the entry's
                step = HEAP_ENTRY.size + size + -size % 8 if index else size
                if not 0 < step <= end - at:
                    raise DataError(f"damaged after byte {start:,}; copy it again")
                at += step
            self.seek(start + length)
        return length

    def _entry(self, at: int) -> tuple[int, int]:
        self.seek(at)
        return HEAP_ENTRY.unpack(self.read(HEAP_ENTRY.size))


@contextmanager
def open_file(path: Path) -> Iterator[h5py.File]:
    with _ONE_READER, _HangGuard(path) as stream, h5py.File(stream, "r") as file:
        yield file


@contextmanager
def create_file(path: Path, overwrite: bool = False) -> Iterator[h5py.File]:
    """Through Python's own file, whose errors name a full disk and leave HDF5 in good order."""
    with (
        atomic_write(path, overwrite) as partial,
        partial.open("w+b") as stream,
        h5py.File(stream, "w") as file,
    ):
        yield file


def list_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Every dataset by name, once the file is known to be self-contained."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    for name, link in links.items():
        if isinstance(link, h5py.ExternalLink):
            raise _not_contained(name)
    found = {name: file.get(name) for name in links if not name.startswith("#")}  # MATLAB's own
    datasets = {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}
    for name, dataset in datasets.items():
        if dataset.is_virtual or dataset.external:
            raise _not_contained(name)
    return datasets


def list_arrays(path: Path) -> dict[str, Stored]:
    with open_file(path) as file:
        return {
            name: _describe(path, name, dataset)
            for name, dataset in list_datasets(file).items()
            if dataset.shape is not None and is_numeric(dataset.dtype)
        }


def as_text(value: Any) -> str:
    """A string attribute, or a list of them, however the writer stored it."""
    parts = np.ravel(value).tolist()
    return ",".join(part.decode() if isinstance(part, bytes) else str(part) for part in parts)


def _describe(path: Path, name: str, dataset: h5py.Dataset) -> Stored:
    declared = math.prod(dataset.shape) * dataset.dtype.itemsize

    def fetch(key: Key) -> np.ndarray:
        check_backed(declared, path.stat().st_size)
        # Numbers lie in no heap, and HDF5's own driver gathers scattered ones far faster.
        with _ONE_READER, h5py.File(path, "r", locking=False) as file:
            return file[name][key]

    labels = dataset.attrs.get("axes")
    axes = None if labels is None else split_names(as_text(labels))
    attributes = {key: dataset.attrs[key] for key in ATTRIBUTES if key in dataset.attrs}
    return Stored(path, name, dataset.shape, dataset.dtype, fetch, axes, attributes)


def _not_contained(name: str) -> DataError:
    return DataError(
        f"'{name}' keeps its data in another file, which is never followed; "
        "open that file itself, or copy the data in"
    )
