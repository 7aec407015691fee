import numpy as np
import pytest
from scipy import integrate, special, stats

from mrisbl.inference.potentials import Gaussian, Laplace, Logistic, StudentT

LENGTHS = np.array([0.01, 0.5, 2.0, 30.0])


def density(potential, values, size=1):
    scale = np.asarray(potential.scale)
    penalty = potential.penalty(abs(values) / scale, size) - potential.tilt * values / scale
    return np.exp(-penalty - potential.log_normaliser(scale, size))


@pytest.mark.parametrize(
    ("potential", "expected"),
    [
        (Gaussian(1.5), stats.norm(scale=1.5).pdf),
        (Laplace(1.5), stats.laplace(scale=1.5).pdf),
        (StudentT(1.5, 4), stats.t(4, scale=1.5).pdf),
        (Logistic(1.5, -1), lambda values: special.expit(-values / 1.5)),
    ],
)
def test_potentials_are_the_named_distributions(potential, expected):
    values = np.linspace(-9, 9, 12)
    np.testing.assert_allclose(density(potential, values), expected(values))


@pytest.mark.parametrize("potential", [Gaussian(2), Laplace(2), StudentT(2)])
def test_a_group_of_three_integrates_to_one(potential):
    def shell(radius):
        return 4 * np.pi * radius**2 * density(potential, np.float64(radius), 3)

    assert integrate.quad(shell, 0, np.inf)[0] == pytest.approx(1)


@pytest.mark.parametrize("potential", [Gaussian(), Laplace(), StudentT(), Logistic()])
def test_derivatives_match_differences(potential):
    below, at, above = (potential.penalty(LENGTHS + step, 2) for step in (-1e-3, 0, 1e-3))
    slope, curvature = (above - below) / 2e-3, (above - 2 * at + below) / 1e-6
    np.testing.assert_allclose(potential.weight(LENGTHS, 2) * LENGTHS, slope, rtol=1e-5)
    np.testing.assert_allclose(potential.curvature(LENGTHS, 2), curvature, atol=1e-5)
