"""Variances from a low-rank factor of the covariance, by the Lanczos method."""

import math
from dataclasses import dataclass

import numpy as np

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, components, inner, namespace, standard_normal
from mrisbl.linalg.cg import LinearMap


@dataclass(frozen=True)
class Lanczos:
    """Variances that rise to the exact ones with `steps`: far too small on large problems.

    Every call starts from the same vector, so that the outer loop can settle.
    """

    steps: int
    seed: int = 0

    def __call__(self, posterior: Posterior) -> PosteriorSamples:
        like, rng = posterior.likelihood.backprojection, np.random.default_rng(self.seed)
        factor = inverse_factor(posterior.precision, like, self.steps, rng)
        return PosteriorSamples(math.sqrt(factor.shape[0]) * factor)


def inverse_factor(system: LinearMap, like: Array, steps: int, rng: np.random.Generator) -> Array:
    """Vectors (steps, *like.shape) whose outer products add up to at most the inverse of `system`.

    `system` is as for conjugate gradients. Further steps only add vectors, and the sum is the
    inverse itself once they equal the real dimension, which is where they stop.
    """
    xp, size = namespace(like), math.prod(like.shape)
    steps = min(steps, size * components(like))
    basis = xp.zeros((steps, size), dtype=like.dtype)
    factor = xp.zeros_like(basis)
    image = xp.zeros((1, size), dtype=like.dtype)
    for k in range(steps):
        previous = slice(max(k - 1, 0), max(k, 1))
        fresh = _orthogonalise(image, basis[: k + 1, :])
        # Repeated eigenvalues exhaust the Krylov space early: go on in a new direction.
        if _norm(fresh) <= 100 * float(xp.finfo(like.dtype).eps) * _norm(image):
            fresh = _orthogonalise(standard_normal(rng, (1, size), like), basis[: k + 1, :])
        basis[k : k + 1, :] = vector = fresh / _norm(fresh)
        image = xp.reshape(system(xp.reshape(vector, (1, *like.shape))), (1, size))
        # One row of the Cholesky factor of the tridiagonal matrix, applied to the basis.
        coupling = float(inner(factor[previous, :], image)[0])
        pivot = float(inner(vector, image)[0]) - coupling**2
        if pivot > 0:  # else rounding has swamped this direction
            factor[k : k + 1, :] = (vector - coupling * factor[previous, :]) / math.sqrt(pivot)
    return xp.reshape(factor, (steps, *like.shape))


def _orthogonalise(row: Array, basis: Array) -> Array:
    """Twice, because rounding undoes part of the first pass."""
    xp = namespace(row)
    for _ in range(2):
        row = row - xp.astype(xp.real(xp.conj(row) @ basis.T), row.dtype) @ basis
    return row


def _norm(row: Array) -> float:
    return math.sqrt(float(inner(row, row)[0]))
