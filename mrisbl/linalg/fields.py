"""Algebra on fields of small real matrices, (row, column, *grid): one matrix at each pixel."""

from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.dispatch import accelerated


def transpose(a: Array) -> Array:
    return namespace(a).permute_dims(a, (1, 0, *range(2, a.ndim)))


@accelerated
def multiply(a: Array, b: Array) -> Array:
    return sum(a[:, k : k + 1, ...] * b[k : k + 1, ...] for k in range(a.shape[1]))


def mix(a: Array, left: Array, right: Array) -> Array:
    """left · a · rightᵀ."""
    return multiply(multiply(left, a), transpose(right))


@accelerated
def inverse_cholesky(a: Array) -> Array:
    """The lower triangle T with T a Tᵀ = I, so that a⁻¹ = Tᵀ T."""
    xp = namespace(a)
    factor = xp.linalg.cholesky(xp.moveaxis(a, (0, 1), (-2, -1)))
    return xp.moveaxis(xp.linalg.inv(factor), (-2, -1), (0, 1))
