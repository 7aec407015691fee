"""Write k-space and masks in the format that a suffix names, whole or not at all."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from mrisbl.errors import UsageError
from mrisbl.formats.axes import SHOT_AXES, arrange, canonical, grid_axes, split_names, stack_axes
from mrisbl.formats.containers import cfl, hdf5
from mrisbl.formats.containers.nifti import nifti_sizes, write_nifti
from mrisbl.formats.files import atomic_write, scratch_beside
from mrisbl.formats.geometry import as_attributes
from mrisbl.scan import ENCODED_AXES, Geometry, Index, Measurement, Scan

SUFFIXES = {
    **{".h5": "hdf5", ".hdf5": "hdf5", ".cfl": "cfl", ".npy": "npy"},
    **{".nii": "nifti", ".nii.gz": "nifti"},
}
UNKNOWN = Geometry()


def output_kind(path: Path) -> str:
    for suffix, kind in SUFFIXES.items():
        if path.name.endswith(suffix):
            return kind
    raise UsageError(f"{path}: the suffix must name a format: {', '.join(SUFFIXES)}")


def write_kspace(
    path: Path,
    kspace: np.ndarray,
    axes: str | Sequence[str],
    geometry: Geometry = UNKNOWN,
    overwrite: bool = False,
) -> None:
    """Write an array whose axes are named, as in "contrast,coil,y,x"."""
    names = split_names(axes) if isinstance(axes, str) else axes
    sizes = canonical(dict(zip(names, kspace.shape, strict=True)))
    units = arrange(kspace, names, (*stack_axes(sizes), "contrast", "coil", *grid_axes(sizes)))

    def read(index: Index) -> Measurement:
        return Measurement(units[index], np.ones(1, np.uint16))

    write_scan(path, Scan("", sizes, read, geometry), overwrite)


def write_scan(path: Path, scan: Scan, overwrite: bool = False) -> None:
    """Write unit by unit. Only HDF5 keeps noise, averages, calibration and the crop."""
    kind = output_kind(path)
    if kind == "hdf5":
        with hdf5.create_file(path, overwrite) as file:
            _write_hdf5(file, scan)
        return
    if scan.shots:
        raise UsageError(f"{path}: only .h5 has a place for a trajectory")
    unit_axes = ("contrast", "coil", *grid_axes(scan.sizes))
    write_units(
        path, scan.sizes, unit_axes, lambda index: scan.read(index).kspace, scan.geometry, overwrite
    )


def write_units(
    path: Path,
    sizes: Mapping[str, int],
    unit_axes: tuple[str, ...],
    read: Callable[[Index], np.ndarray],
    geometry: Geometry = UNKNOWN,
    overwrite: bool = False,
) -> None:
    """Write complex units to a format that is raw samples behind a header."""
    kind = output_kind(path)
    if kind == "cfl":
        with cfl.create(path, sizes, overwrite) as (partial, order):
            _scatter(partial, 0, {axis: sizes[axis] for axis in order}, sizes, unit_axes, read)
    elif kind == "npy":
        with atomic_write(path, overwrite) as partial:
            header = {"descr": "<c8", "fortran_order": False, "shape": tuple(sizes.values())}
            with partial.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
            _scatter(partial, partial.stat().st_size, sizes, sizes, unit_axes, read)
    else:
        layout = nifti_sizes(sizes)
        if len(layout) > 7:
            raise UsageError(f"{path}: NIfTI holds seven axes at most; write .h5")
        with scratch_beside(path) as scratch:
            _scatter(scratch, 0, dict(reversed(layout.items())), sizes, unit_axes, read)
            with scratch.open("rb") as file:
                chunks = iter(lambda: file.read(1 << 24), b"")
                blocks = (np.frombuffer(chunk, cfl.DTYPE) for chunk in chunks)
                write_nifti(
                    path, [*layout.values()], [*layout], "complex64", blocks, geometry, overwrite
                )


def _scatter(
    path: Path,
    offset: int,
    layout: Mapping[str, int],
    sizes: Mapping[str, int],
    unit_axes: tuple[str, ...],
    read: Callable[[Index], np.ndarray],
) -> None:
    """Write each image to its place in a C-ordered `layout`, which ends in the grid."""
    stack, n_grid = stack_axes(sizes), len(grid_axes(sizes))
    outer = dict(list(layout.items())[:-n_grid])
    image_bytes = math.prod(list(layout.values())[-n_grid:]) * cfl.DTYPE.itemsize
    with path.open("r+b" if offset else "wb") as file:
        for index in np.ndindex(*(sizes[axis] for axis in stack)):
            unit = read(index)
            for inner in np.ndindex(unit.shape[:-n_grid]):
                where = dict(zip((*stack, *unit_axes), index + inner, strict=False))
                number = 0
                for axis, size in outer.items():
                    number = number * size + where.get(axis, 0)
                file.seek(offset + number * image_bytes)
                file.write(np.ascontiguousarray(unit[inner], cfl.DTYPE).data)


def _write_hdf5(file: h5py.File, scan: Scan) -> None:
    grid = SHOT_AXES if scan.shots else grid_axes(scan.sizes)
    every = {**scan.data_sizes, "axis": len(scan.grid)}

    def store(
        name: str, index: Index, values: np.ndarray, axes: tuple[str, ...], fill: int
    ) -> None:
        sizes = {a: n for a, n in every.items() if a in (*stack_axes(scan.sizes), *axes)}
        if name not in file:
            file.create_dataset(name, tuple(sizes.values()), values.dtype, fillvalue=fill or None)
            file[name].attrs["axes"] = ",".join(sizes)
            if name != "kspace":
                file["kspace"].attrs[name] = name
        file[name][index] = arrange(values, axes, [axis for axis in axes if axis in sizes])

    for index in np.ndindex(scan.stack_shape):
        unit = scan.read(index)
        store("kspace", index, unit.kspace.astype(np.complex64), ("contrast", "coil", *grid), 0)
        if unit.trajectory is not None:
            store("trajectory", index, unit.trajectory, ("contrast", *grid, "axis"), 0)
            file["trajectory"].attrs["units"] = "cycles-per-pixel"
            file["kspace"].attrs["matrix"] = scan.grid
        elif unit.counts.max() > 1:
            store("counts", index, unit.counts, ("contrast", *grid), 1)
        if unit.calibration is not None:
            store("calibration", index, unit.calibration, ("coil", *grid), 0)
    attributes = file["kspace"].attrs
    attributes.update(as_attributes(scan.geometry))
    if scan.crop:
        attributes["crop"] = scan.crop
    if scan.noise_covariance is not None:
        n_coils = scan.sizes.get("coil", 1)
        shape = (scan.sizes.get("contrast", 1), n_coils, n_coils)
        file["noise_covariance"] = np.broadcast_to(scan.noise_covariance, shape)
        attributes["noise_covariance"] = "noise_covariance"


def write_masks(path: Path, masks: np.ndarray, overwrite: bool) -> None:
    """Boolean (contrast, *grid). A single contrast is written without that axis."""
    kind, array = output_kind(path), masks if len(masks) > 1 else masks[0]
    if kind == "cfl":
        write_kspace(path, masks, ("contrast", *ENCODED_AXES[1 - masks.ndim :]), UNKNOWN, overwrite)
    elif kind == "nifti":
        write_nifti(path, array.shape, (), "uint8", [array.T], UNKNOWN, overwrite)
    elif kind == "npy":
        np.save(content := io.BytesIO(), array)  # on a file, NumPy can miss a full disk
        with atomic_write(path, overwrite) as partial:
            partial.write_bytes(content.getbuffer())
    else:
        with hdf5.create_file(path, overwrite) as container:
            container["mask"] = array
