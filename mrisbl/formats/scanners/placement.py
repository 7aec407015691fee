"""Where a raw file's slices lie in the patient."""

import numpy as np

from mrisbl.formats.geometry import from_affine, from_voxel_size
from mrisbl.formats.scanners.readouts import Encoding
from mrisbl.scan import Geometry

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
EVEN_WITHIN = 0.05  # of a voxel


def are_parallel(slices: np.ndarray) -> bool:
    """Whether rows share one set of directions, and it is a true one."""
    directions = slices["directions"]
    with np.errstate(all="ignore"):
        is_orthonormal = np.allclose(directions[0] @ directions[0].T, np.eye(3), atol=1e-2)
    is_placed = bool(np.isfinite(slices["position"]).all())
    return is_placed and is_orthonormal and np.allclose(directions, directions[0], atol=1e-3)


def spatial_order(slices: np.ndarray) -> np.ndarray:
    """Sort one row of each slice along the normal that makes x, y, slice right-handed."""
    if not are_parallel(slices):
        return np.arange(len(slices))
    normal = np.cross(*slices["directions"][0, :2].astype(float))
    return np.argsort(slices["position"] @ normal, kind="stable")


def locate_voxels(
    slices: np.ndarray, encoding: Encoding, crop: tuple[int, ...]
) -> tuple[Geometry, tuple[str, ...]]:
    """The geometry of the (z, y, x) `crop`, from one row of each slice in spatial order."""
    voxel = (np.array(encoding.field_of_view) / encoding.matrix)[::-1]
    unplaced = from_voxel_size(voxel)
    if unplaced.voxel_size is None or not are_parallel(slices):
        return unplaced, ("the slices have no common orientation, so their place is unknown",)
    positions, affine = slices["position"].astype(float), np.eye(4)
    affine[:3, :3] = slices["directions"][0].T * voxel
    if crop[0] == 1:  # a lone slice has no direction of its own
        affine[:3, 2] = np.cross(*slices["directions"][0, :2]) * voxel[2]
    affine[:3, 3] = positions[0] - affine[:3, :3] @ (np.array(crop[::-1]) // 2)
    if len(slices) > 1:
        affine[:3, 2] = (positions[-1] - positions[0]) / (len(slices) - 1)
        even = positions[0] + np.outer(np.arange(len(slices)), affine[:3, 2])
        is_even = np.abs(positions - even).max() < EVEN_WITHIN * voxel.min() + 0.01
        if crop[0] > 1 or not is_even or abs(np.linalg.det(affine)) < 1e-3 * voxel.prod():
            return unplaced, ("the slices form no evenly spaced stack, so no affine places them",)
    return from_affine(LPS_TO_RAS @ affine), ()
