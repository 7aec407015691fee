import numpy as np

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.inference.warm_start import WarmStart
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.matrices import Matrix
from mrisbl.linalg.operator import Identity


def test_a_carried_product_stays_true_and_is_dropped_with_its_operator(rng):
    def posterior(operator, variance):
        prior = DiagonalPrior(Identity((9,)), np.full((1, 9), variance))
        return Posterior(Likelihood(operator, np.ones((1, 6)), np.array([variance])), prior)

    matrix, other = rng.standard_normal((2, 6, 9))
    solver, earlier = WarmStart(rng.standard_normal((1, 1, 9)), momentum=0.8), None
    for number, operator in enumerate([Matrix(matrix)] * 4 + [Matrix(other)] * 3):
        current = posterior(operator, 0.7**number)
        afresh = current.mean(Limits(2), solver.start).value
        solution = solver.solve(current, current.rhs[None], Limits(2)).value
        np.testing.assert_allclose(solution, afresh)
        if earlier is not None:
            np.testing.assert_allclose(solver.start, solution + 0.8 * (solution - earlier))
        earlier = solution
