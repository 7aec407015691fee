"""Write NIfTI-1 a plane at a time.

The header is packed here because importing nibabel takes longer than reconstructing a slice.
"""

import gzip
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mrisbl.formats.files import atomic_write
from mrisbl.scan import Geometry

AXES_LABEL = "axes="
DATA_OFFSET = 352
TYPE_CODES = {"uint8": 2, "float32": 16, "complex64": 32}
SCANNER_SPACE = 1
MILLIMETRES = 2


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
) -> None:
    """`shape` runs from the fastest axis; `blocks`, in C order, follow each other in the file."""
    with atomic_write(path, overwrite) as partial, partial.open("wb") as plain:
        # Noisy floats barely compress, so a .gz file only wraps them.
        file = gzip.GzipFile("", "wb", 0, plain, mtime=0) if path.suffix == ".gz" else plain
        with file:
            file.write(_header(shape, axes, dtype, geometry))
            for block in blocks:
                file.write(np.ascontiguousarray(block, np.dtype(dtype).newbyteorder("<")).data)


def _header(shape: Sequence[int], axes: Sequence[str], dtype: str, geometry: Geometry) -> bytearray:
    header = bytearray(DATA_OFFSET)
    voxel_size, handedness = geometry.voxel_size or (1.0, 1.0, 1.0), 1.0
    if (affine := geometry.affine) is not None:
        voxel_size = tuple(np.linalg.norm(affine[:3, :3], axis=0))
        handedness = np.sign(np.linalg.det(affine[:3, :3]))
        rotation = affine[:3, :3] / voxel_size * [1, 1, handedness]
        # A quaternion cannot express a sheared grid, which then has its sform alone.
        is_rigid = np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-3)
        struct.pack_into("<2h", header, 252, SCANNER_SPACE * is_rigid, SCANNER_SPACE)
        struct.pack_into("<6f", header, 256, *_quaternion(rotation), *affine[:3, 3])
        struct.pack_into("<12f", header, 280, *affine[:3].ravel())
    has_units = affine is not None or geometry.voxel_size is not None
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, len(shape), *shape, *[1] * (7 - len(shape)))
    struct.pack_into("<2h", header, 70, TYPE_CODES[dtype], 8 * np.dtype(dtype).itemsize)
    struct.pack_into("<8f", header, 76, handedness, *voxel_size, 1, 1, 1, 1)
    struct.pack_into("<3f", header, 108, DATA_OFFSET, 1, 0)  # then the scale and its offset
    struct.pack_into("<B", header, 123, MILLIMETRES * has_units)
    if axes:
        struct.pack_into("<80s", header, 148, (AXES_LABEL + ",".join(axes)).encode())
    struct.pack_into("<4s", header, 344, b"n+1")
    return header


def _quaternion(rotation: np.ndarray) -> np.ndarray:
    """The vector part of the nearest unit quaternion whose scalar part is not negative."""
    trace, skew = np.trace(rotation), rotation - rotation.T
    outer = np.empty((4, 4))  # 4 q qᵀ for an exact rotation
    outer[0] = outer[:, 0] = 1 + trace, skew[2, 1], skew[0, 2], skew[1, 0]
    outer[1:, 1:] = rotation + rotation.T + (1 - trace) * np.eye(3)
    quaternion = np.linalg.eigh(outer).eigenvectors[:, -1]
    return quaternion[1:] * np.copysign(1, quaternion[0])
