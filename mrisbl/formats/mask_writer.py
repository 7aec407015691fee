"""Write masks so that --mask finds them as they are."""

import io
from pathlib import Path

import numpy as np

from mrisbl.formats.containers import cfl, hdf5
from mrisbl.formats.files import atomic_write
from mrisbl.formats.kspace_writer import UNKNOWN, output_kind, write_kspace
from mrisbl.formats.nifti_writer import write_nifti
from mrisbl.scan import ENCODED_AXES


def write_masks(path: Path, masks: np.ndarray, overwrite: bool) -> None:
    """(contrast, *grid). A single contrast is written without that axis."""
    if len(masks) > 1 and output_kind(path) == "cfl":  # BART has a dimension for contrasts
        axes = ("contrast", *ENCODED_AXES[1 - masks.ndim :])
        write_kspace(path, masks, axes, overwrite=overwrite)
    else:
        write_array(path, masks if len(masks) > 1 else masks[0], overwrite)


def write_array(path: Path, array: np.ndarray, overwrite: bool = False) -> None:
    """BART's dimensions have fixed meanings, so a .cfl mask must be (y,), (y, x) or (z, y, x)."""
    kind = output_kind(path)
    if kind == "nifti":
        dtype = "uint8" if array.dtype == bool else "float32"
        write_nifti(path, array.shape, (), dtype, [array.T], UNKNOWN, overwrite)
    elif kind == "cfl":
        axes = ("y",) if array.ndim == 1 else ENCODED_AXES[-array.ndim :]
        with cfl.create(path, dict(zip(axes, array.shape, strict=True)), overwrite) as (file, _):
            file.write_bytes(np.ascontiguousarray(array, cfl.DTYPE).data)
    elif kind == "npy":
        np.save(content := io.BytesIO(), array)  # on a file, NumPy can miss a full disk
        with atomic_write(path, overwrite) as partial:
            partial.write_bytes(content.getbuffer())
    else:
        with hdf5.create_file(path, overwrite) as container:
            container["mask"] = array
