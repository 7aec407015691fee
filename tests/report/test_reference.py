import pytest

from mrisbl.linalg.arrays import standard_normal
from mrisbl.report.metrics import nrmse
from mrisbl.report.reference import adaptive_combination, root_sum_of_squares
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom


@pytest.mark.parametrize("shape", [(64, 50), (47, 45), (31, 32, 33)])
@pytest.mark.parametrize("scale", [1e-22, 1, 1e22])
def test_without_noise_both_combinations_give_the_magnitude(shape, scale):
    image = scale * phantom(shape)[0]
    coils = image * coil_maps(4, shape)
    assert nrmse(root_sum_of_squares(coils), abs(image)) < 1e-6
    assert nrmse(adaptive_combination(coils)[0], abs(image)) < 5e-3


@pytest.mark.parametrize("n_coils", [2, 12])
def test_adaptive_combination_finds_the_noise_and_nearly_matches_true_maps(n_coils, rng):
    image, maps = phantom((128, 120))[0], coil_maps(n_coils, (128, 120))
    coils = image * maps + 0.05 / 2**0.5 * standard_normal(rng, maps.shape, maps)
    magnitude, variance = adaptive_combination(coils)
    assert variance == pytest.approx(0.05**2, rel=0.15)
    ideal = abs((maps.conj() * coils).sum(0))
    assert nrmse(magnitude, ideal, abs(image) > 0.3) < 0.01
    air = image == 0
    assert magnitude[air].mean() < 0.8 * root_sum_of_squares(coils)[air].mean()
