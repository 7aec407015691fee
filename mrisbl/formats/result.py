"""recon.h5: written unit by unit, and read lazily."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import h5py
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.arrays import detect
from mrisbl.formats.assembly import Assembly, unit_axes
from mrisbl.formats.axes import arrange, stack_axes
from mrisbl.formats.containers import hdf5
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.files import reading
from mrisbl.formats.geometry import as_attributes, stored_geometry
from mrisbl.scan import Geometry, Index, Scan

FORMAT_VERSION = 2
RESULT_NAME = "recon.h5"
CHUNK_DEPTH = 16

Verdict = Literal["passed", "failed", "unknown"]  # format 1 made no checks


@contextmanager
def result_writer(
    path: Path,
    scan: Scan,
    indices: Sequence[Index],
    slab_width: int | None = None,
    checked: bool = True,
) -> Iterator[Assembly]:
    """The file appears once all of `indices` were written.

    Units that were not `checked` give the verdict "unknown".
    """
    with hdf5.create_file(path) as file:

        def allocate(name: str, axes: Sequence[str], shape: Index, dtype: np.dtype) -> h5py.Dataset:
            chunks = None
            if slab_width and name != "mask":  # or else each slab would rewrite the whole volume
                depth, width = min(shape[-3], CHUNK_DEPTH), min(shape[-1], slab_width)
                chunks = (*[1] * (len(shape) - 3), depth, shape[-2], width)
            dataset = file.create_dataset(name, shape, dtype, chunks=chunks)
            dataset.attrs["axes"] = ",".join(axes)
            return dataset

        assembly = Assembly(scan, indices, allocate)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs.update(as_attributes(scan.geometry))
        for axis, numbers in assembly.chosen.items():
            file.attrs[f"{axis}s"] = np.array(numbers, np.int32)
        yield assembly
        assembly.finish()
        failures = sorted(assembly.failures.items())
        file.attrs["verdict"] = "failed" if failures else "passed" if checked else "unknown"
        file.attrs["failures"] = json.dumps(failures)


@dataclass(frozen=True)
class Result:
    """An opened recon.h5. It holds no file open."""

    path: Path
    sizes: Mapping[str, int]  # of the images, in the order of their axes
    chosen: Mapping[str, tuple[int, ...]]  # for each stack axis, the input's numbers
    geometry: Geometry  # its third index is the input's slice number
    datasets: Mapping[str, Stored]
    verdict: Verdict  # that of its worst unit
    # Why each failed slice or volume failed, by its position within `stack_shape`.
    failures: Mapping[Index, str]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.chosen.values()))

    def __contains__(self, name: str) -> bool:
        return name in self.datasets

    def unit_name(self, position: Index) -> str:
        """Such as "frame 0, slice 4", by the input's numbers; "the image" if there is no stack."""
        pairs = zip(self.chosen.items(), position, strict=True)
        return ", ".join(f"{axis} {numbers[at]}" for (axis, numbers), at in pairs) or "the image"

    def read(self, name: str) -> np.ndarray:
        """A whole dataset, with the axes that it has in the file."""
        return self._dataset(name).read()

    def read_unit(self, name: str, position: Index) -> np.ndarray:
        """An array with the `unit_axes`, at a position within `stack_shape`.

        Draws are 0 where nothing was measured; only the variance shows that, by being infinite.
        """
        stored = self._dataset(name)
        axes = (stored.axes or ())[len(position) :]
        wanted = unit_axes(name, self.sizes)
        return arrange(stored.read((*position, *[slice(None)] * len(axes))), axes, wanted)

    def _dataset(self, name: str) -> Stored:
        if name not in self.datasets:
            raise DataError(f"{self.path}: has no {name}; its method or settings gave none")
        return self.datasets[name]


def open_result(path: Path) -> Result:
    """`path` is recon.h5 or the folder that holds it."""
    path = path / RESULT_NAME if path.is_dir() else path
    with reading(path):
        datasets = hdf5.list_arrays(path) if detect(path) == "hdf5" else {}
        if "mean" not in datasets or (axes := datasets["mean"].axes) is None:
            raise DataError("not a result; give the folder that `mrisbl recon` wrote")
        sizes = dict(zip(axes, datasets["mean"].shape, strict=True))
        with hdf5.open_file(path) as file:
            if (version := file.attrs.get("format_version")) not in (1, FORMAT_VERSION):
                raise DataError(f"has format version {version}, which this mrisbl cannot read")
            chosen = {
                axis: tuple(map(int, file.attrs.get(f"{axis}s", range(sizes[axis]))))
                for axis in stack_axes(sizes)
            }
            verdict = file.attrs.get("verdict", "unknown")
            failures = {tuple(at): why for at, why in json.loads(file.attrs.get("failures", "[]"))}
            geometry = stored_geometry(file.attrs)
            return Result(path, sizes, chosen, geometry, datasets, verdict, failures)
