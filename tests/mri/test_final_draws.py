from types import SimpleNamespace

import numpy as np
import pytest

from mrisbl.linalg.cg import Limits, conjugate_gradients
from mrisbl.mri.uncertainty import settled_limits


def diagonal_posterior(precision):
    """All of the precision is the prior's, so a converged draw is ±1 over its root."""
    likelihood = SimpleNamespace(
        white_noise=lambda rng, count: 0.0,
        operator=SimpleNamespace(adjoint=lambda noise: noise),
        weight=0.0,
        backprojection=None,
    )
    prior = SimpleNamespace(
        white_noise=lambda rng, count, like: rng.choice([-1.0, 1.0], (count, 1, len(precision))),
        perturbation=lambda signs: signs * precision**0.5,
    )

    def solve(rhs, limits, start):
        return conjugate_gradients(lambda x: precision * x, rhs, limits, start and start.value)

    return SimpleNamespace(likelihood=likelihood, prior=prior, solve=solve)


@pytest.mark.parametrize(("stiffness", "needs_more"), [(4, False), (300, True)])
def test_draws_get_the_steps_that_bring_them_to_size(rng, stiffness, needs_more):
    precision = np.geomspace(1, stiffness, 500)
    limits, draw = settled_limits(diagonal_posterior(precision), Limits(6), 2.0, rng)
    assert (limits.steps > 6) == needs_more
    assert np.sum(draw**2) == pytest.approx(2 * np.sum(1 / precision), rel=0.03)
