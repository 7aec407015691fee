import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import truncnorm

from mrisbl.inference.sparse import truncated_second_moment


@pytest.mark.parametrize("std", [1e-4, 1.0, 30.0])
def test_second_moment_is_that_of_the_truncated_normal(std):
    means = std * np.array([-12, -3, -0.5, 0, 0.5, 3, 12, 100])
    expected = [truncnorm(-mean / std, np.inf, mean, std).moment(2) for mean in means]
    assert np.allclose(truncated_second_moment(means, np.array(std**2)), expected, 1e-6, 0)


@pytest.mark.parametrize("depth", [59.0, 61.0, 1e3, 1e9])
def test_far_tail_matches_quadrature(depth):
    def integral(power):
        return quad(lambda u: u**power * np.exp(-u - 0.5 * (u / depth) ** 2), 0, 60)[0]

    moment = truncated_second_moment(np.array(-depth), np.array(1.0))
    assert moment * depth**2 == pytest.approx(integral(2) / integral(0), rel=1e-7)


def test_no_variance_leaves_the_positive_part():
    assert truncated_second_moment(np.array([-2.0, 0, 3]), np.zeros(3)).tolist() == [0, 0, 9]
