"""NIfTI-1 and NIfTI-2 files, plain or compressed."""

import functools
import gzip
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import split_names
from mrisbl.formats.containers.stored import (
    Key,
    Opener,
    Stored,
    check_length,
    is_numeric,
    mapped,
    unpacked,
)
from mrisbl.formats.detect import GZIP_MAGIC, NIFTI1_MAGIC, read_start
from mrisbl.formats.limits import check_backed
from mrisbl.formats.nifti_writer import AXES_LABEL

MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}


def list_arrays(path: Path) -> dict[str, Stored]:
    is_compressed = read_start(path).startswith(GZIP_MAGIC)
    open_stream: Opener = functools.partial(gzip.open if is_compressed else open, path, "rb")
    with open_stream() as file:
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
    locate = unpacked(open_stream, needed) if is_compressed else lambda: path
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


def _placement(header: Any) -> dict[str, Any]:
    """The geometry of the file's first three axes, in millimetres."""
    unit = MILLIMETRES.get(header.get_xyzt_units()[0])
    if header["sform_code"] or header["qform_code"]:
        scale = np.array([unit or 1.0] * 3 + [1.0])
        with np.errstate(all="ignore"):  # checked where it is used
            return {"stored_affine": scale[:, None] * header.get_best_affine()}
    return {"stored_voxel_size": header["pixdim"][1:4] * unit} if unit else {}
