import numpy as np
import pytest
from scipy import stats

from mrisbl.tools.roi.measure import label_members, region_sums

WHOLE = label_members(np.ones((8, 8), int), np.array([1]))
FLAT = np.full((8, 8), 100j)


def estimates(draws, mean=FLAT, members=WHOLE):
    return region_sums(members, mean, np.ones(mean.shape), draws).estimates()


def test_independent_pixels_average_out_and_correlated_ones_do_not(rng):
    independent = 1j * rng.normal(size=(2000, 8, 8))
    assert estimates(independent).std == pytest.approx(1 / 8, rel=0.05)
    assert estimates(independent[:, :1, :1] * np.ones((8, 8))).std == pytest.approx(1, rel=0.05)


def test_few_draws_give_students_interval():
    found = estimates(np.multiply.outer([2j, -2j, 2j], np.ones((8, 8))))
    assert np.ravel([found.low, found.high]) == pytest.approx(stats.t.interval(0.95, 3, 100, 2))


def test_the_noise_floor_counts_as_error(rng):
    noise = rng.normal(size=(33, 8, 8)) + 1j * rng.normal(size=(33, 8, 8))
    found = estimates(noise[1:], noise[0])
    floor = stats.rayleigh.mean()  # it rises by √2 with a draw's noise
    assert found.std == pytest.approx((2**0.5 - 1) * floor, rel=0.1)


def test_smoothing_counts_along_an_edge_but_cancels_across_it():
    image, labels = np.full((16, 16), 10 + 0j), np.zeros((16, 16), int)
    image[:, 8:] = 20
    labels[:8, 8], labels[8:, 6:10] = 1, 2
    along, across = estimates(np.zeros((4, 16, 16)), image, label_members(labels, [1, 2])).std
    assert along > 0.5
    assert across < 1e-6


def test_an_image_without_samples_has_no_figures():
    sums = region_sums(WHOLE, 0 * FLAT, np.full((8, 8), np.inf), np.zeros((4, 8, 8)))
    assert np.isnan(list(vars(sums.estimates()).values())).all()
