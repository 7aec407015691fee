"""Algebra on fields of small real matrices, (row, column, *grid): one matrix at each pixel.

A field with more rows than columns stands for block-diagonal matrices: its square blocks lie one
below the other. A coarse field has one matrix for each cell of two pixels along every axis.
"""

from mrisbl.linalg.arrays import Array, namespace, spatial_axes
from mrisbl.linalg.dispatch import accelerated

# The kernels hold a pivot that rounding has pushed below this share of its diagonal entry there.
SMALLEST_PIVOT = 1e-6


def blocks(a: Array, size: int) -> Array:
    """(block, row, column, *grid)."""
    return namespace(a).reshape(a, (-1, size, *a.shape[1:]))


@accelerated
def transpose(a: Array) -> Array:
    xp = namespace(a)
    return xp.reshape(xp.moveaxis(blocks(a, a.shape[1]), 1, 2), a.shape)


def diagonal(a: Array) -> Array:
    return namespace(a).stack([a[i, i % a.shape[1], ...] for i in range(a.shape[0])])


def add_to_diagonal(a: Array, values: Array) -> None:
    for i in range(a.shape[0]):
        a[i, i % a.shape[1], ...] += values[i, ...]


def from_diagonal(values: Array, block: int | None = None) -> Array:
    count, *grid = values.shape
    shape = (count, block or count, *grid)
    field = namespace(values).zeros(shape, dtype=values.dtype, device=values.device)
    add_to_diagonal(field, values)
    return field


def multiply(a: Array, b: Array) -> Array:
    """The block-diagonal a times any field b with as many rows."""
    size = a.shape[1]
    left, right = blocks(a, size), blocks(b, size)
    product = sum(left[:, :, k : k + 1, ...] * right[:, k : k + 1, ...] for k in range(size))
    return namespace(a).reshape(product, b.shape)


def outer(a: Array, b: Array, size: int) -> Array:
    """The diagonal blocks of a bᵀ."""
    left, right = blocks(a, size), blocks(b, size)
    terms = (left[:, :, None, k, ...] * right[:, None, :, k, ...] for k in range(a.shape[1]))
    return namespace(a).reshape(sum(terms), (a.shape[0], size, *a.shape[2:]))


@accelerated
def invert(a: Array) -> tuple[Array, Array]:
    """The inverse of a positive definite field, and the upper triangle U with U Uᵀ equal to it."""
    xp = namespace(a)
    factor = xp.linalg.cholesky(xp.moveaxis(blocks(a, a.shape[1]), (1, 2), (-2, -1)))
    root = xp.reshape(xp.moveaxis(xp.linalg.inv(factor), (-1, -2), (1, 2)), a.shape)
    return outer(root, root, a.shape[1]), root


def enlarge(coarse: Array, grid: tuple[int, ...]) -> Array:
    """Give each pixel the value of its cell."""
    xp = namespace(coarse)
    for axis, n in zip(spatial_axes(len(grid)), grid, strict=True):
        coarse = xp.take(coarse, xp.arange(n, device=coarse.device) // 2, axis=axis)
    return coarse


def coarsen(fine: Array, ndim: int) -> Array:
    """The mean of each cell. A cell that overhangs an odd axis has only the pixels inside."""
    xp = namespace(fine)
    for after in range(ndim):
        rest = (slice(None),) * after
        if fine.shape[-1 - after] % 2:
            fine = xp.concat([fine, fine[..., -1:, *rest]], axis=-1 - after)
        fine = fine[..., 0::2, *rest] + fine[..., 1::2, *rest]
    return fine / 2**ndim
