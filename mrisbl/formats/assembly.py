"""Put the units' images together as the arrays of a whole scan, in a file or in memory."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mrisbl.formats.axes import arrange, grid_axes, stack_axes
from mrisbl.linalg.arrays import central
from mrisbl.scan import Index, Reconstruction, Scan

# Makes an array of zeros from its name, axes, shape and type.
Allocate = Callable[[str, Sequence[str], Index, np.dtype], Any]

IMAGES = {
    "mean": np.complex64,
    "variance": np.float32,
    "magnitude_std": np.float32,
    "phase_std": np.float32,
    "sets": np.complex64,
    "draws": np.complex64,
}
ARRAYS = (*IMAGES, "maps")  # all that a Reconstruction can hold
# What comes before the grid in one unit's array, where that is not just the contrast.
LEADING_AXES = {"maps": ("coil",), "sets": ("contrast", "set"), "draws": ("draw", "contrast")}


def unit_axes(name: str, sizes: Mapping[str, int]) -> tuple[str, ...]:
    return (*LEADING_AXES.get(name, ("contrast",)), *grid_axes(sizes))


class Assembly:
    """Takes the slices or volumes `indices` in any order, from any thread."""

    def __init__(self, scan: Scan, indices: Sequence[Index], allocate: Allocate) -> None:
        self._scan, self._allocate = scan, allocate
        self.arrays: dict[str, Any] = {}
        self.chosen = {
            axis: sorted({index[number] for index in indices})
            for number, axis in enumerate(stack_axes(scan.sizes))
        }
        self.failures: dict[Index, str] = {}  # by position; a volume fails with any of its slabs
        self._crop = scan.image_shape
        self._missing = dict.fromkeys(indices, self._crop[-1])  # planes along x
        self._with_one_set: list[tuple[Index, slice]] = []
        self._lock = threading.Lock()

    def write(
        self,
        index: Index,
        reconstruction: Reconstruction,
        mask: np.ndarray | None,
        planes: range | None = None,
    ) -> None:
        """The images are cropped; the (contrast, *grid) mask and the maps stay on the full grid.

        A slab's images and maps hold only its `planes` along x, which lie within the crop.
        """
        grid = self._scan.grid
        *kept, along_x = central(grid, self._crop)
        on_grid = in_image = slice(None)
        if planes:
            on_grid = slice(planes.start, planes.stop)
            in_image = slice(planes.start - along_x.start, planes.stop - along_x.start)
            along_x = slice(None)
        with self._lock:
            for name, dtype in IMAGES.items():
                if (image := getattr(reconstruction, name)) is not None:
                    values: np.ndarray = np.asarray(image[*kept, along_x], dtype)
                    self._store(name, index, values, in_image, self._crop[-1])
            if mask is not None:
                mask = np.broadcast_to(mask, (len(reconstruction.mean), *grid))
                self._store("mask", index, np.asarray(mask, bool), slice(None), grid[-1])
            if reconstruction.maps is not None:
                maps = np.asarray(reconstruction.maps, np.complex64)
                self._store("maps", index, maps, on_grid, grid[-1])
            if reconstruction.sets is None:
                self._with_one_set.append((self._place(index), in_image))
            if cause := reconstruction.diagnostics.failure:
                self.failures.setdefault(self._place(index), cause)
            self._missing[index] -= len(planes) if planes else self._crop[-1]

    def finish(self) -> None:
        """Where only some units needed two sets of maps, the others' mean is their first set."""
        if missing := sum(map(bool, self._missing.values())):
            raise RuntimeError(f"{missing} units were never written")
        for place, planes in self._with_one_set if "sets" in self.arrays else ():
            first_set = (*place, *[slice(None)] * ("contrast" in self._scan.sizes), 0)
            self.arrays["sets"][*first_set, ..., planes] = self.arrays["mean"][*place, ..., planes]

    def _place(self, index: Index) -> Index:
        pairs = zip(self.chosen.values(), index, strict=True)
        return tuple(numbers.index(number) for numbers, number in pairs)

    def _store(
        self, name: str, index: Index, values: np.ndarray, planes: slice, length: int
    ) -> None:
        axes = unit_axes(name, self._scan.sizes)
        present = [axis for axis in axes if axis in (*self._scan.sizes, "set", "draw")]
        values = arrange(values, axes, present)
        if name not in self.arrays:
            shape = (*map(len, self.chosen.values()), *values.shape[:-1], length)
            self.arrays[name] = self._allocate(name, (*self.chosen, *present), shape, values.dtype)
        self.arrays[name][*self._place(index), ..., planes] = values
