import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Estimate, Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.matrices import Matrix
from mrisbl.linalg.operator import Identity


def test_a_carried_product_stays_true_and_is_dropped_with_its_operator(rng):
    def posterior(operator, variance):
        prior = DiagonalPrior(Identity((9,)), np.full((1, 9), variance))
        return Posterior(Likelihood(operator, np.ones((1, 6)), np.array([variance])), prior)

    matrix, other = rng.standard_normal((2, 6, 9))
    operator, limits = Matrix(matrix), Limits(2)
    first = posterior(operator, 1.0).mean(limits, Estimate(rng.standard_normal((1, 1, 9))))
    second = posterior(operator, 0.3).mean(limits, first)
    guess = second.beyond(first, 0.8).scaled(1.5)
    np.testing.assert_allclose(guess.normal, guess.value @ matrix.T @ matrix)
    for later in posterior(operator, 0.1), posterior(Matrix(other), 0.1):
        afresh = later.mean(limits, Estimate(guess.value))
        np.testing.assert_allclose(later.mean(limits, guess).value, afresh.value)
