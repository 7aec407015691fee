import numpy as np
import pytest

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.inference.probes import Probes
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.matrices import Matrix
from mrisbl.linalg.transforms import Dct


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("parts", [1, 2])
def test_probes_estimate_the_variances_in_their_basis(rng, scaled, parts):
    matrix = rng.standard_normal((4, 6, parts)) @ np.array([1, 1j][:parts])
    basis, precision = Dct((6,)), rng.uniform(1, 5, 6)
    likelihood = Likelihood(Matrix(matrix) @ basis, matrix[None, :, 0], np.ones(1))
    posterior = Posterior(likelihood, DiagonalPrior(basis, precision))
    spread = Probes(20_000, Limits(12), rng, basis, scaled)(posterior)

    covariance = np.linalg.inv(matrix.conj().T @ matrix + np.diag(precision / parts))
    assert np.allclose(spread.variance(basis)[0], covariance.diagonal().real, rtol=0.04)
