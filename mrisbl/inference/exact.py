"""The posterior by dense algebra, for problems of up to a few thousand unknowns."""

import numpy as np
import scipy.linalg

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import components
from mrisbl.linalg.cg import LinearMap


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
