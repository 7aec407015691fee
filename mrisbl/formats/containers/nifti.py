"""NIfTI files, plain or compressed. nibabel is slow to load, so it is imported on first use."""

import functools
import gzip
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import split_names
from mrisbl.formats.containers.stored import Key, Opener, Stored, is_numeric, mapped, unpacked
from mrisbl.formats.files import atomic_write
from mrisbl.formats.limits import check_backed, check_length
from mrisbl.scan import Geometry

MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}
AXES_LABEL = "axes="  # in the header's description
GZIP_MAGIC = b"\x1f\x8b\x08"
NIFTI1_MAGIC, NIFTI2_MAGIC = b"n+1\0", b"n+2\0"


def is_nifti(path: Path) -> bool:
    with _opener(path)() as file:
        start = file.read(348)
    return start[344:] == NIFTI1_MAGIC or start[4:8] == NIFTI2_MAGIC


def list_arrays(path: Path) -> dict[str, Stored]:
    import nibabel

    with _opener(path)() as file:
        is_compressed = isinstance(file, gzip.GzipFile)
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    kind: Any = nibabel.Nifti1Header if start[344:348] == NIFTI1_MAGIC else nibabel.Nifti2Header
    header = kind(start[: kind.sizeof_hdr], check=False)
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if not is_numeric(dtype):
        raise DataError("holds colours, not numbers")
    offset = max(header.get_data_offset(), kind.single_vox_offset)
    needed = offset + math.prod(shape) * dtype.itemsize
    check_backed(needed, path.stat().st_size)
    if not is_compressed:
        check_length(path.stat().st_size, needed)
    locate = unpacked(_opener(path), needed) if is_compressed else lambda: path
    unscaled = mapped(locate, offset, shape, dtype, "F")
    slope, intercept = header.get_slope_inter()

    def fetch(key: Key) -> np.ndarray:
        if slope is None or (slope, intercept) == (1, 0):
            return unscaled(key)
        # The standard scales both parts of a complex value alike.
        return unscaled(key) * slope + intercept * (1 + 1j if dtype.kind == "c" else 1)

    description = header["descrip"].item().decode("latin-1")
    is_labelled = description.startswith(AXES_LABEL)
    axes = split_names(description.removeprefix(AXES_LABEL)) if is_labelled else None
    return {"array": Stored(path, "array", shape, dtype, fetch, axes, _placement(header))}


def _opener(path: Path) -> Opener:
    with path.open("rb") as file:
        is_compressed = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    return functools.partial(gzip.open if is_compressed else open, path, "rb")


def _placement(header: Any) -> dict[str, Any]:
    """The geometry of the file's first three axes, in millimetres."""
    unit = MILLIMETRES.get(header.get_xyzt_units()[0])
    if header["sform_code"] or header["qform_code"]:
        scale = np.array([unit or 1.0] * 3 + [1.0])
        with np.errstate(all="ignore"):  # checked where it is used
            return {"stored_affine": scale[:, None] * header.get_best_affine()}
    return {"stored_voxel_size": header["pixdim"][1:4] * unit} if unit else {}


def nifti_sizes(sizes: Mapping[str, int]) -> dict[str, int]:
    """The axes from fastest to slowest: the three of space always come first."""
    depth = "z" if "z" in sizes else "slice"
    spatial = {"x": sizes["x"], "y": sizes["y"], depth: sizes.get(depth, 1)}
    return spatial | {axis: sizes[axis] for axis in reversed(list(sizes)) if axis not in spatial}


def write_nifti(
    path: Path,
    shape: Sequence[int],
    axes: Sequence[str],
    dtype: str,
    blocks: Iterable[np.ndarray],
    geometry: Geometry,
    overwrite: bool = False,
    comment: str = "",
) -> None:
    """`shape` runs from the fastest axis; `blocks`, in C order, follow each other in the file."""
    header = _header(shape, axes, dtype, geometry, comment)
    with atomic_write(path, overwrite) as partial, partial.open("wb") as plain:
        # Noisy floats barely compress, so a .gz file only wraps them.
        file = gzip.GzipFile("", "wb", 0, plain, mtime=0) if path.suffix == ".gz" else plain
        with file:
            header.write_to(file)
            for block in blocks:
                file.write(np.ascontiguousarray(block, dtype).data)


def _header(
    shape: Sequence[int], axes: Sequence[str], dtype: str, geometry: Geometry, comment: str
) -> Any:
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header["descrip"] = AXES_LABEL + ",".join(axes) if axes else ""
    if comment:
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment.encode()))
    if geometry.voxel_size:
        header["pixdim"][1:4] = geometry.voxel_size
        header.set_xyzt_units("mm")
    if geometry.affine is not None:
        header.set_sform(geometry.affine, "scanner")
        header.set_qform(geometry.affine, "scanner")
        error = (header.get_qform() - geometry.affine)[:3, :3] / header["pixdim"][1:4]
        if abs(error).max() > 1e-3:
            header.set_qform(None)  # it cannot express a sheared grid
    return header
