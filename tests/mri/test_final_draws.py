import numpy as np
import pytest

from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.operator import Diagonal, Identity
from mrisbl.mri.uncertainty import settled_limits


def diagonal_posterior(precision):
    """All of the precision is the prior's."""
    size = len(precision)
    likelihood = Likelihood(Diagonal(np.zeros(size)), np.zeros((1, size)), np.ones(1))
    return Posterior(likelihood, SignPrior(Identity((size,)), precision[None]))


class SignPrior(DiagonalPrior):
    """A converged draw is ±1 over the precision's root."""

    def white_noise(self, rng, count, like):
        return rng.choice([-1.0, 1.0], (count, *like.shape))


@pytest.mark.parametrize(("stiffness", "needs_more"), [(4, False), (300, True)])
def test_draws_get_the_steps_that_bring_them_to_size(rng, stiffness, needs_more):
    precision = np.geomspace(1, stiffness, 500)
    limits, draw = settled_limits(diagonal_posterior(precision), Limits(6), 2.0, rng)
    assert (limits.steps > 6) == needs_more
    assert np.sum(draw**2) == pytest.approx(2 * np.sum(1 / precision), rel=0.03)
