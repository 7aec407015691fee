import numpy as np
import pytest

from mrisbl.inference.exact import exact_spread, precision_matrix
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.linalg.operator import Diagonal, Identity


@pytest.mark.parametrize(("unit", "parts"), [(1.0, 1), (0.6 + 0.8j, 2)])
def test_diagonal_problem_has_its_closed_form(unit, parts):
    gains, noise, prior = np.array([1.0, 2.0, 0.0]), np.array([0.5, 2.0]), np.array([3.0, 1.0, 4.0])
    likelihood = Likelihood(Diagonal(unit * gains), np.full((2, 3), unit), noise)
    posterior = Posterior(likelihood, DiagonalPrior(Identity((3,)), prior))
    precision = parts * gains**2 / noise[:, None] + prior

    assert np.allclose(precision_matrix(posterior), np.diag(np.repeat(precision.ravel(), parts)))
    assert np.allclose(exact_spread(posterior).variance(Identity((3,))), parts / precision)
