"""Algebra on fields of small real matrices, (row, column, *grid): one matrix at each pixel.

A coarse field has one matrix for each cell of two pixels along every axis.
"""

from mrisbl.linalg.arrays import Array, namespace, spatial_axes
from mrisbl.linalg.dispatch import accelerated


def transpose(a: Array) -> Array:
    return namespace(a).permute_dims(a, (1, 0, *range(2, a.ndim)))


def diagonal(a: Array) -> Array:
    return namespace(a).stack([a[i, i, ...] for i in range(a.shape[0])])


def add_to_diagonal(a: Array, values: Array) -> None:
    for i in range(a.shape[0]):
        a[i, i, ...] += values[i, ...]


def multiply(a: Array, b: Array) -> Array:
    return sum(a[:, k : k + 1, ...] * b[k : k + 1, ...] for k in range(a.shape[1]))


@accelerated
def invert(a: Array) -> tuple[Array, Array]:
    """The inverse of a positive definite field, and the upper triangle U with U Uᵀ equal to it."""
    xp = namespace(a)
    factor = xp.linalg.cholesky(xp.moveaxis(a, (0, 1), (-2, -1)))
    root = xp.moveaxis(xp.linalg.inv(factor), (-1, -2), (0, 1))
    return multiply(root, transpose(root)), root


@accelerated
def apply_coarse(x: Array, a: Array) -> Array:
    """Multiply the vectors x, (column, *grid), by the coarse field a."""
    return multiply(enlarge(a, x.shape[1:]), x[:, None, ...])[:, 0, ...]


def enlarge(coarse: Array, grid: tuple[int, ...]) -> Array:
    """Give each pixel the value of its cell."""
    xp = namespace(coarse)
    for axis, n in zip(spatial_axes(len(grid)), grid, strict=True):
        coarse = xp.take(coarse, xp.arange(n) // 2, axis=axis)
    return coarse


def coarsen(fine: Array, ndim: int) -> Array:
    """The mean of each cell. A cell that overhangs an odd axis has only the pixels inside."""
    xp = namespace(fine)
    for axis in spatial_axes(ndim):
        first = xp.arange(0, fine.shape[axis], 2)
        second = xp.clip(first + 1, None, fine.shape[axis] - 1)
        fine = (xp.take(fine, first, axis=axis) + xp.take(fine, second, axis=axis)) / 2
    return fine


def from_diagonal(values: Array) -> Array:
    field = namespace(values).zeros((values.shape[0], *values.shape), dtype=values.dtype)
    add_to_diagonal(field, values)
    return field
