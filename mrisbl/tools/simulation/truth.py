"""The true images of a simulated scan, as (slice, contrast, *grid)."""

import math
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import open_array
from mrisbl.formats.detect import detect
from mrisbl.formats.geometry import from_affine, same_place, stored_geometry
from mrisbl.formats.limits import MAX_VALUE
from mrisbl.scan import Geometry
from mrisbl.simulate.phantom import phantom

STACK_HEIGHT = 0.8  # of the phantom's field of view, which is 2 high
MAX_UNIT_SAMPLES = 1 << 30


def phantom_images(
    matrix: tuple[int, ...], n_contrasts: int, n_slices: int, as_volume: bool
) -> np.ndarray:
    if (as_volume and len(matrix) == 2) or (n_slices > 1 and len(matrix) == 3):
        raise UsageError("a 3-D phantom takes --matrix NZ,NY,NX and no --slices")
    check_size("slices or contrasts", n_slices * n_contrasts * math.prod(matrix))
    heights = (np.arange(n_slices) - n_slices // 2) * STACK_HEIGHT / n_slices
    return np.stack([phantom(matrix, n_contrasts, height) for height in heights])


def read_images(
    paths: tuple[Path, ...], n_slices: int | None, as_volume: bool
) -> tuple[np.ndarray, Geometry]:
    """NIfTI's axes are x, y, slice and contrast."""
    volumes, places = [], []
    for path in paths:
        if detect(path) != "nifti":
            raise DataError(f"{path}: not a NIfTI image; give a .nii or .nii.gz file")
        stored = open_array(path)
        shape = (*stored.shape, 1, 1, 1)
        if min(shape[:2]) < 2 or math.prod(shape[4:]) > 1:
            raise DataError(f"{path}: its shape {stored.shape} is not x, y, slice, contrast")
        volumes.append(stored.read().reshape(shape[:4]).T)
        places.append(stored_geometry(stored.attributes, ("x", "y", "slice")))
        if volumes[-1].shape[1:] != volumes[0].shape[1:] or not same_place(places[-1], places[0]):
            raise DataError(f"{path}: lies on another grid than {paths[0]}; resample it first")
        if not np.isfinite(volumes[-1]).all():
            raise DataError(f"{path}: holds NaN or infinite values; set them to 0")
        if not 1 / MAX_VALUE < float(abs(volumes[-1]).max()) < MAX_VALUE:
            raise DataError(f"{path}: is blank, or too large or small for single precision")
    depth, geometry = volumes[0].shape[1], places[0]
    count = n_slices or depth
    if count > depth or (as_volume and count == 1):
        raise UsageError(
            f"{paths[0]}: has {depth} slices; ask for no more, and for 2 or more with --3d"
        )
    first = depth // 2 - count // 2
    if geometry.affine is not None:
        move = np.eye(4)
        move[2, 3] = first
        geometry = from_affine(geometry.affine @ move)
    chosen = np.concatenate([v[:, first : first + count] for v in volumes], dtype=np.complex64)
    return chosen[None] if as_volume else chosen.swapaxes(0, 1), geometry


def check_size(what: str, n_samples: int) -> None:
    if n_samples > MAX_UNIT_SAMPLES:
        raise UsageError(
            f"that needs {n_samples:,} samples in memory, over the limit of "
            f"{MAX_UNIT_SAMPLES:,}; ask for fewer {what} or a smaller grid"
        )
