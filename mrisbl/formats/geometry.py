"""Where voxels lie: geometry as files store it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import Axes
from mrisbl.scan import Geometry


def from_affine(affine: np.ndarray) -> Geometry:
    if affine.shape != (4, 4) or not np.isfinite(affine).all() or not np.linalg.det(affine[:3, :3]):
        raise DataError("its affine is not an invertible 4×4 matrix; correct or remove it")
    return Geometry(affine, from_voxel_size(np.linalg.norm(affine[:3, :3], axis=0)).voxel_size)


def from_voxel_size(size: Any) -> Geometry:
    x, y, z = (float(length) for length in size)
    return Geometry(None, (x, y, z) if all(0 < length < np.inf for length in (x, y, z)) else None)


def as_attributes(geometry: Geometry) -> dict[str, Any]:
    known = {"affine": geometry.affine, "voxel_size": geometry.voxel_size}
    return {key: value for key, value in known.items() if value is not None}


def stored_geometry(attributes: Mapping[str, Any], axes: Axes = ()) -> Geometry:
    """From HDF5 attributes, or from a NIfTI header, which describes the first three `axes`."""
    if "affine" in attributes:
        return from_affine(np.asarray(attributes["affine"], float))
    if "voxel_size" in attributes:
        return from_voxel_size(attributes["voxel_size"])
    first = [*axes, None, None, None][:3]
    if "x" not in first or "y" not in first:
        return Geometry()
    order = [first.index("x"), first.index("y")]
    order.append(3 - sum(order))
    depth = next((axis for axis in ("z", "slice") if axis in axes), None)
    if depth and first[order[2]] != depth:
        return Geometry()
    if "stored_affine" in attributes:
        return from_affine(attributes["stored_affine"][:, [*order, 3]])
    if "stored_voxel_size" in attributes:
        return from_voxel_size(attributes["stored_voxel_size"][order])
    return Geometry()


def same_place(first: Geometry, second: Geometry) -> bool:
    """Whether two grids agree, as far as both are known, to a small part of a voxel."""
    if first.voxel_size is None or second.voxel_size is None:
        return True
    if not np.allclose(first.voxel_size, second.voxel_size, rtol=1e-3):
        return False
    if first.affine is None or second.affine is None:
        return True
    error = np.abs(np.linalg.solve(first.affine, second.affine) - np.eye(4))
    return bool(error[:, :3].max() < 1e-3 and error[:, 3].max() < 0.1)
