import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.momentum import Momentum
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
    operators, momentum = [Matrix(matrix)] * 4 + [Matrix(other)] * 3, Momentum(0.8)
    guess = Estimate(rng.standard_normal((1, 1, 9)))
    for number, operator in enumerate(operators):
        current = posterior(operator, 0.7**number)
        solution, afresh = (current.mean(Limits(2), x) for x in (guess, Estimate(guess.value)))
        np.testing.assert_allclose(solution.value, afresh.value)
        guess = momentum(solution)
        wider = guess.scaled(1.5)
        np.testing.assert_allclose(wider.normal, operator.normal(wider.value))
