"""Write a result's images for other tools, a slice at a time."""

import importlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.formats.axes import grid_axes
from mrisbl.formats.containers import hdf5
from mrisbl.formats.containers.nifti import nifti_sizes, write_nifti
from mrisbl.formats.geometry import from_affine
from mrisbl.formats.result import Result, open_result
from mrisbl.formats.writers import write_units
from mrisbl.scan import Geometry, Index

NIFTI_IMAGES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "mean": ("mean", np.abs),
    "phase": ("mean", np.angle),
    "variance": ("variance", np.asarray),
    "magnitude_std": ("magnitude_std", np.asarray),
}
FAILED = {"mean.cfl": "are NaN", "fastmri": "are NaN", "dicom": "form series marked FAILED"}


def check_exports(sizes: Mapping[str, int], kinds: Collection[str]) -> None:
    """Refuse, before any solving, what could not be written for a scan of these sizes."""
    long = {axis for axis, size in sizes.items() if size > 1}
    if "fastmri" in kinds and not long <= {"slice", "coil", "y", "x"}:
        raise UsageError("fastMRI's layout holds one contrast of 2-D slices; drop --export fastmri")
    if "dicom" in kinds:
        importlib.import_module("mrisbl.formats.dicom")


def export(result_path: Path, folder: Path, kinds: Collection[str], stem: str = "") -> None:
    """`kinds` are of "nifti", "cfl", "fastmri" and "dicom". `stem` is that of the input's name."""
    result = open_result(result_path)
    check_exports(result.sizes, kinds)
    if "nifti" in kinds:
        _nifti(result, folder)
    if "cfl" in kinds:
        _cfl(result, folder)
    if "fastmri" in kinds:
        _fastmri(result, folder, stem or "reconstruction")
    if "dicom" in kinds:
        from mrisbl.formats.dicom import write_dicom  # needs an extra

        write_dicom(result, folder / "dicom")


def failure_notes(files: Collection[str]) -> list[str]:
    """What has become of failed units in the exports among a result's `files`."""
    return [f"in {name}, failed units {fate}" for name, fate in FAILED.items() if name in files]


def _failure_lines(result: Result) -> str:
    failures = result.failures.items()
    return "".join(f"{result.unit_name(position)} failed: {why}\n" for position, why in failures)


def _trusted_mean(result: Result, position: Index) -> np.ndarray:
    """For formats without error bars, where a failed image would pass for a sound one."""
    mean = result.read_unit("mean", position)
    return np.full_like(mean, np.nan) if position in result.failures else mean


def _nifti_grid(result: Result) -> tuple[list[int | None], Geometry]:
    """The stored slice in each plane of the NIfTI files, and the geometry of those planes.

    An affine needs even steps, so unevenly chosen slices get planes (None) between them.
    """
    slices, affine = result.chosen.get("slice", (0,)), result.geometry.affine
    if "z" in result.sizes or affine is None:
        return list(range(len(slices))), result.geometry
    step = math.gcd(*(number - slices[0] for number in slices)) or 1
    selection = np.diag([1.0, 1.0, step, 1.0])
    selection[2, 3] = slices[0]
    positions = {number: position for position, number in enumerate(slices)}
    planes = [positions.get(number) for number in range(slices[0], slices[-1] + 1, step)]
    return planes, from_affine(affine @ selection)


def _nifti(result: Result, folder: Path) -> None:
    planes, geometry = _nifti_grid(result)
    sizes = nifti_sizes(result.sizes)
    if "slice" in sizes:
        sizes["slice"] = len(planes)
    grid = grid_axes(result.sizes)
    outer = [axis for axis in reversed(sizes) if axis not in grid]

    def images(name: str, convert: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        for index in np.ndindex(*(sizes[axis] for axis in outer)):
            where = dict(zip(outer, index, strict=True))
            if (position := planes[where.get("slice", 0)]) is None:
                yield np.full([sizes[axis] for axis in grid], np.nan)
            else:
                where["slice"] = position
                key = tuple(where.get(axis, slice(None)) for axis in result.sizes)
                yield convert(result.datasets[name].read(key))

    for file, (name, convert) in NIFTI_IMAGES.items():
        if name in result:
            path, blocks = folder / f"{file}.nii.gz", images(name, convert)
            shape, comment = [*sizes.values()], _failure_lines(result)
            write_nifti(path, shape, [*sizes], "float32", blocks, geometry, comment=comment)


def _cfl(result: Result, folder: Path) -> None:
    axes = ("contrast", *grid_axes(result.sizes))
    write_units(folder / "mean.cfl", result.sizes, axes, lambda at: _trusted_mean(result, at))


def _fastmri(result: Result, folder: Path, stem: str) -> None:
    """A submission is a folder of files that are named like the inputs."""
    sizes = result.sizes
    with hdf5.create_file(folder / "fastmri" / f"{stem}.h5") as file:
        shape = (sizes.get("slice", 1), sizes["x"], sizes["y"])
        images = file.create_dataset("reconstruction", shape, np.float32)
        for number, position in enumerate(np.ndindex(result.stack_shape)):
            images[number] = np.abs(_trusted_mean(result, position)[0]).T
        if result.failures:
            images.attrs["failures"] = _failure_lines(result)
