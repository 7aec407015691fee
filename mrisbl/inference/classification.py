"""Bayesian logistic regression on dense or sparse features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import ndtr

from mrisbl.errors import DataError, UsageError
from mrisbl.inference.bounds import Bounds, Term
from mrisbl.inference.double_loop import BoundPosterior
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.potentials import Gaussian, Logistic, Potential
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.inference.variational import DEFAULT, Settings, double_loop
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cg import LinearMap
from mrisbl.linalg.matrices import Matrix
from mrisbl.linalg.operator import Identity

Features = Any  # (case, feature): a NumPy array or a SciPy sparse matrix

CASES_AT_ONCE = 4096
UNIT_GAUSSIAN = Gaussian()

# Logistic noise is Gaussian noise whose deviation is twice a Kolmogorov variable. These are
# quadrature nodes for that variable, evenly spaced in its logarithm, with its density there.
_NODES = np.geomspace(0.42, 2.1, 7)
_SQUARES = np.outer(np.arange(1, 12), _NODES) ** 2
_DENSITY = (-1) ** np.arange(11) @ (_SQUARES * np.exp(-2 * _SQUARES))
NOISE_MIXTURE = np.stack([_DENSITY / _DENSITY.sum(), 4 * _NODES**2], 1).tolist()  # share, variance


def predictive_probability(mean: Array, variance: Array) -> Array:
    """The mean of the logistic function over a Gaussian score."""
    return sum(share * ndtr(mean / np.sqrt(variance + noise)) for share, noise in NOISE_MIXTURE)


@dataclass(frozen=True)
class Classifier:
    """A Gaussian over the features' weights and, last, the intercept.

    Attributes:
        mean: (feature + 1,), in log odds for each unit of a feature.
        converged: Whether the last full fit met its tolerance.
    """

    mean: np.ndarray
    spread: PosteriorSamples
    posterior: BoundPosterior  # of the last full fit
    converged: bool

    @property
    def variance(self) -> np.ndarray:
        """Of each element of `mean`."""
        return self.spread.variance(Identity(self.mean.shape))[0]

    def probabilities(self, features: Features) -> np.ndarray:
        """Of the label +1, (case,), for dense or sparse features (case, feature)."""
        return predictive_probability(*self.scores(self._rows(features)))

    def predict(self, features: Features) -> np.ndarray:
        """The likelier label, +1 or −1, (case,), for features (case, feature)."""
        return np.where(self._rows(features) @ self.mean > 0, 1, -1)

    def scores(self, rows: Features) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance of the log odds, for rows that end in the intercept's 1."""
        starts = range(0, max(rows.shape[0], 1), CASES_AT_ONCE)
        blocks = (Matrix(rows[start : start + CASES_AT_ONCE]) for start in starts)
        return rows @ self.mean, np.concatenate([self.spread.variance(b)[0] for b in blocks])

    def _rows(self, features: Features) -> Features:
        rows = with_intercept(features)
        if rows.shape[1] != self.mean.size:
            raise DataError(f"expected {self.mean.size - 1} features, not {rows.shape[1] - 1}")
        return rows


def fit_classifier(
    features: Features,
    labels: object,
    *,
    prior: Potential = UNIT_GAUSSIAN,
    settings: Settings = DEFAULT,
) -> Classifier:
    """Bayesian logistic regression, by the double loop.

    Args:
        features: (case, feature), a real array or a SciPy sparse matrix.
        labels: (case,), of ±1, of 0 and 1, or booleans.
        prior: The potential on each weight, the intercept too, with one scale or (feature + 1,).
            The default suits features of about unit size.
        settings: `DEFAULT`, `MAP` or your own.
    """
    rows = with_intercept(features)
    return fit_rows(rows, as_signs(labels, rows.shape[0]), prior, settings)


def with_intercept(features: Features) -> Features:
    """The checked features, and a column of ones."""
    sparse = scipy.sparse.issparse(features)
    features = scipy.sparse.csr_array(features) if sparse else np.asarray(features)
    if features.ndim != 2 or features.dtype.kind not in "biuf":
        raise DataError("features must be a real matrix with a row for each case")
    if not np.isfinite(features.data if sparse else features).all():
        raise DataError("the features hold NaN or infinity; remove those cases or fill them in")
    columns = [features, np.ones((features.shape[0], 1))]
    return scipy.sparse.hstack(columns, "csr") if sparse else np.hstack(columns)


def as_signs(labels: object, count: int) -> np.ndarray:
    values = np.ravel(np.asarray(labels))
    if values.size != count:
        raise DataError(f"there are {values.size} labels for {count} cases")
    if not (np.isin(values, (-1, 1)).all() or np.isin(values, (0, 1)).all()):
        raise DataError("labels must be −1 and +1, 0 and 1, or booleans")
    return np.where(values > 0, 1.0, -1.0)


def fit_rows(
    rows: Features,
    signs: np.ndarray,
    prior: Potential,
    settings: Settings,
    start: Classifier | None = None,
) -> Classifier:
    """`rows` come from `with_intercept`."""
    size = rows.shape[1]
    if isinstance(prior, Logistic) or np.shape(prior.scale) not in ((), (size,)):
        raise UsageError(f"the prior must be Gaussian, Laplace or StudentT, of 1 or {size} scales")
    prior.check()
    if not signs.size:  # a row of zeros says nothing either, and is a matrix
        rows, signs = np.zeros((1, size)), np.ones(1)
    mean = np.zeros((1, size)) if start is None else start.mean[None]
    terms = Term(prior, Identity((size,))), Term(Logistic(labels=signs), Matrix(rows))
    bounds = Bounds(tuple(term.bound(mean) for term in terms))
    squares = rows * rows

    def by_diagonal(likelihood: Likelihood, bounds: Bounds) -> LinearMap:
        """Makes CG indifferent to the features' units."""
        diagonal = bounds.parts[0].precision + bounds.parts[1].precision @ squares
        return lambda residual: residual / diagonal

    bounds = bounds if start is None else bounds.refit(mean, start.spread)
    posterior = BoundPosterior(unit_noise(np.zeros((1, size))), bounds, by_diagonal)
    fit = double_loop(posterior, settings, mean)
    assert isinstance(fit.posterior, BoundPosterior)
    return Classifier(fit.mean[0], fit.spread, fit.posterior, fit.converged)


def unit_noise(rows: Features) -> Likelihood:
    """Measurements that add `rows.T @ rows` to the precision."""
    return Likelihood(Matrix(rows), np.zeros((1, rows.shape[0])), np.ones(1))
