"""The posterior by dense algebra, for problems of up to a few thousand unknowns."""

from typing import cast

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from mrisbl.errors import SolverError, UsageError
from mrisbl.inference.double_loop import BoundPosterior
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import components, inner
from mrisbl.linalg.cg import LinearMap

MOST_ENTRIES = 2**28  # 2 GB a copy, or 16,384 real unknowns in one task


def as_real(x: np.ndarray) -> np.ndarray:
    """A batch as rows of real numbers, with real and imaginary parts in turn."""
    return np.ascontiguousarray(x).reshape(len(x), -1).view(x.real.dtype)


def from_real(rows: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The inverse of `as_real`: a batch of arrays of the shape and type of `like`."""
    rows = np.ascontiguousarray(rows, like.real.dtype)
    return rows.view(like.dtype).reshape(len(rows), *like.shape)


def dense_matrix(linear_map: LinearMap, like: np.ndarray) -> np.ndarray:
    """The real matrix of a map on arrays like `like`, in the order of `as_real`."""
    units = from_real(np.eye(like.size * components(like)), like)
    return as_real(linear_map(units)).T.astype(np.float64)


def precision_matrix(posterior: Posterior) -> np.ndarray:
    """The precision of all tasks together, in the order of `as_real`."""
    return dense_matrix(posterior.precision, posterior.likelihood.backprojection)


def exact_spread(posterior: Posterior) -> PosteriorSamples:
    """Vectors whose mean outer product is the covariance itself."""
    factor = scipy.linalg.cholesky(precision_matrix(posterior), lower=True)
    rows = scipy.linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
    return PosteriorSamples(
        from_real(np.sqrt(len(rows)) * rows, posterior.likelihood.backprojection)
    )


class DenseSolver:
    """A preconditioner that is exact, for separate tasks and a prior on the unknowns themselves.

    Unlike `exact_spread`, it forms EᴴE once and keeps a block for each task.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        like = likelihood.backprojection
        tasks, size = as_real(like).shape
        if tasks * size**2 > MOST_ENTRIES:
            need = f"{8e-9 * tasks * size**2:.1f} GB"
            raise UsageError(f"exact EM would need {need} for each covariance; use CoFEM")
        units = from_real(np.eye(size), like[0])[:, None]
        images = likelihood.operator.normal(np.broadcast_to(units, (size, *like.shape)))
        self.grams = as_real(images).reshape(size, tasks, size).swapaxes(0, 1)

    def __call__(self, likelihood: Likelihood, prior: DiagonalPrior) -> "Covariance":
        like = likelihood.backprojection
        blocks = np.multiply(self.grams, likelihood.noise_precision[:, None, None], order="C")
        diagonals = np.repeat(np.broadcast_to(prior.precision, like.shape), components(like))
        for block, diagonal in zip(blocks, diagonals.reshape(len(like), -1), strict=True):
            block[np.diag_indices_from(block)] += diagonal
            # The transpose is in Fortran's order, so LAPACK works in place.
            if lapack.dpotrf(block.T, overwrite_a=True)[1]:
                raise SolverError("the posterior precision is singular; raise the noise level")
            lapack.dtrtri(block.T, overwrite_c=True)
            block *= np.sqrt(len(block))
        return Covariance(blocks, like)


class Covariance:
    """For each task, the mean outer product of the rows of its block of `roots`."""

    def __init__(self, roots: np.ndarray, like: np.ndarray) -> None:
        self.roots, self.like = roots, like

    def __call__(self, x: np.ndarray) -> np.ndarray:
        tasks, size, _ = self.roots.shape
        rows = as_real(x).reshape(len(x), tasks, size).swapaxes(0, 1)
        product = rows @ self.roots.mT @ self.roots / size
        return from_real(product.swapaxes(0, 1), self.like)


def dense_spread(posterior: Posterior) -> PosteriorSamples:
    """The estimator for a posterior whose preconditioner is a `DenseSolver`."""
    covariance = cast(Covariance, posterior.approximate_inverse)
    return PosteriorSamples(from_real(covariance.roots.swapaxes(0, 1), covariance.like))


def criterion(posterior: BoundPosterior) -> float:
    """−ln of the integral of the likelihood times the bounds: at least −ln p(data), in nats."""
    likelihood = posterior.likelihood
    precision = precision_matrix(posterior)
    rhs = as_real(posterior.rhs[None])[0].astype(np.float64)
    real_samples = components(likelihood.data) * likelihood.sample_counts
    noise = likelihood.noise_precision * inner(likelihood.data, likelihood.data)
    noise = noise + real_samples * np.log(2 * np.pi / likelihood.noise_precision)
    volume = np.linalg.slogdet(precision / (2 * np.pi))[1]
    explained = rhs @ np.linalg.solve(precision, rhs)
    return float(np.sum(noise) + volume - explained) / 2 - posterior.prior.log_height()
