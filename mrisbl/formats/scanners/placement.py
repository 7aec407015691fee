"""Where readouts land on the k-space grid, and where the slices lie in the patient."""

from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.geometry import from_affine, from_voxel_size
from mrisbl.formats.scanners.readouts import Encoding
from mrisbl.scan import Geometry

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SPARE_SAMPLES = 2  # by which a readout may overhang its matrix
EVEN_WITHIN = 0.05  # of a voxel


def fit_matrix(encoding: Encoding, table: np.ndarray) -> Encoding:
    """Scanners measure a line or two past the matrix; the grid grows to hold them."""
    matrix = list(encoding.matrix)
    for axis, name in enumerate(("partition", "line")):
        low, high, size = int(table[name].min()), int(table[name].max()), matrix[axis]
        needed = max(-2 * low, 2 * high + 1)
        if needed > size + (size > 1) * max(2, size // 8):
            raise DataError(
                f"its {name}s run from {low} to {high} about the centre, which does not fit a "
                f"matrix of {size}; correct the matrix or the centre in its header"
            )
        matrix[axis] = max(size, needed)
    return replace(encoding, matrix=(matrix[0], matrix[1], matrix[2]))


def readout_starts(table: np.ndarray, size: int) -> np.ndarray:
    """The x at which each row's first sample lands, once a reversed row is flipped."""
    samples, stated, backward = table["samples"], table["centre_sample"], table["reversed"]
    usable = samples - table["discard_pre"] - table["discard_post"]
    # Some writers count a reversed readout's centre as stored, and some as flipped or one off.
    centre = samples - 1 - stated
    for known in (size // 2, np.unique(stated[table["image"] & ~backward])):  # the last match wins
        for other in (stated, samples - stated, samples - 1 - stated):
            centre = np.where(np.isin(other, known), other, centre)
    starts = size // 2 - np.where(backward, centre, stated)
    before = np.where(backward, table["discard_post"], table["discard_pre"])
    starts = np.where((stated == 0) & (usable == size), -before, starts)  # the centre was not set
    overhang = np.maximum(-(starts + before), starts + before + usable - size)
    if ((overhang > max(SPARE_SAMPLES, size // 8)) | (usable < 1))[table["image"]].any():
        raise DataError(
            f"its readouts do not fit a matrix of {size} about their centre sample; "
            "correct the matrix or the centre in its header"
        )
    return starts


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
