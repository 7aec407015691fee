"""recon.h5: written unit by unit, and read lazily."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import arrange, grid_axes, stack_axes
from mrisbl.formats.containers import hdf5
from mrisbl.formats.containers.stored import Stored
from mrisbl.formats.detect import detect
from mrisbl.formats.files import reading
from mrisbl.formats.geometry import as_attributes, stored_geometry
from mrisbl.linalg.arrays import central
from mrisbl.scan import Geometry, Index, Reconstruction, Scan

FORMAT_VERSION = 1
RESULT_NAME = "recon.h5"
IMAGES = {
    "mean": np.complex64,
    "variance": np.float32,
    "magnitude_std": np.float32,
    "phase_std": np.float32,
    "sets": np.complex64,
    "draws": np.complex64,
}
# What comes before the grid in one unit's array, where that is not just the contrast.
LEADING_AXES = {"maps": ("coil",), "sets": ("contrast", "set"), "draws": ("draw", "contrast")}


def unit_axes(name: str, sizes: Mapping[str, int]) -> tuple[str, ...]:
    return (*LEADING_AXES.get(name, ("contrast",)), *grid_axes(sizes))


class ResultWriter:
    """Takes the units `indices` in any order, from any thread. The file appears once all came."""

    def __init__(self, path: Path, scan: Scan, indices: Sequence[Index]) -> None:
        self._path, self._scan = path, scan
        self._missing = set(indices)
        self._chosen = {
            axis: sorted({index[number] for index in indices})
            for number, axis in enumerate(stack_axes(scan.sizes))
        }
        self._with_one_set: list[Index] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._file = self._stack.enter_context(self._create())
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def write(self, index: Index, reconstruction: Reconstruction, mask: np.ndarray) -> None:
        """The images are cropped; the (contrast, *grid) mask and the maps stay on the full grid."""
        grid = self._scan.grid
        kept = central(grid, self._scan.crop or grid)
        with self._lock:
            for name, dtype in IMAGES.items():
                if (image := getattr(reconstruction, name)) is not None:
                    self._store(name, index, np.asarray(image[kept], dtype))
            mask = np.broadcast_to(mask, reconstruction.mean.shape)
            self._store("mask", index, mask.astype(bool))
            if reconstruction.maps is not None:
                self._store("maps", index, np.asarray(reconstruction.maps, np.complex64))
            if reconstruction.sets is None:
                self._with_one_set.append(index)
            self._missing.discard(index)

    @contextmanager
    def _create(self) -> Iterator[h5py.File]:
        with hdf5.create_file(self._path) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            file.attrs.update(as_attributes(self._scan.geometry))
            for axis, numbers in self._chosen.items():
                file.attrs[f"{axis}s"] = np.array(numbers, np.int32)
            yield file
            if self._missing:
                raise RuntimeError(f"{len(self._missing)} units were never written")
            if "sets" in file:
                for place in map(self._place, self._with_one_set):
                    first_set = (*place, *[slice(None)] * ("contrast" in self._scan.sizes), 0)
                    file["sets"][first_set] = file["mean"][place]

    def _place(self, index: Index) -> Index:
        pairs = zip(self._chosen.values(), index, strict=True)
        return tuple(numbers.index(number) for numbers, number in pairs)

    def _store(self, name: str, index: Index, values: np.ndarray) -> None:
        axes = unit_axes(name, self._scan.sizes)
        present = [axis for axis in axes if axis in (*self._scan.sizes, "set", "draw")]
        values = arrange(values, axes, present)
        if name not in self._file:
            shape = (*map(len, self._chosen.values()), *values.shape)
            dataset = self._file.create_dataset(name, shape, values.dtype)
            dataset.attrs["axes"] = ",".join([*self._chosen, *present])
        self._file[name][self._place(index)] = values


@dataclass(frozen=True)
class Result:
    """An opened recon.h5. It holds no file open."""

    path: Path
    sizes: Mapping[str, int]  # of the images, in the order of their axes
    chosen: Mapping[str, tuple[int, ...]]  # for each stack axis, the input's numbers
    geometry: Geometry  # its third index is the input's slice number
    datasets: Mapping[str, Stored]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.chosen.values()))

    def __contains__(self, name: str) -> bool:
        return name in self.datasets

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
            if (version := file.attrs.get("format_version")) != FORMAT_VERSION:
                raise DataError(f"has format version {version}, which this mrisbl cannot read")
            chosen = {
                axis: tuple(map(int, file.attrs.get(f"{axis}s", range(sizes[axis]))))
                for axis in stack_axes(sizes)
            }
            return Result(path, sizes, chosen, stored_geometry(file.attrs), datasets)
