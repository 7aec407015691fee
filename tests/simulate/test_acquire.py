import numpy as np
import pytest

from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps


@pytest.mark.parametrize("shape", [(15, 12), (6, 9, 8)])
@pytest.mark.parametrize("n_coils", [1, 2, 8])
def test_maps_are_independent_with_unit_root_sum_of_squares(n_coils, shape):
    maps = coil_maps(n_coils, shape)
    assert maps.shape == (n_coils, *shape)
    assert maps.dtype == np.complex64
    np.testing.assert_allclose(np.linalg.norm(maps, axis=0), 1, rtol=1e-5)
    assert np.linalg.matrix_rank(maps.reshape(n_coils, -1)) == n_coils


def test_an_off_centre_point_gives_its_plane_wave(rng):
    image = np.zeros((1, 9, 6), np.complex64)
    image[0, 4 + 2, 3 - 1] = 1j
    maps = coil_maps(3, (9, 6))
    ky, kx = np.ogrid[-4:5, -3:3]
    wave = 1j * np.exp(-2j * np.pi * (2 * ky / 9 - kx / 6)) / np.sqrt(54)
    expected = maps[:, 6, 2, None, None] * wave
    np.testing.assert_allclose(acquire(image, maps, 0, rng)[0], expected, atol=1e-6)


def test_noise_level_is_that_of_a_complex_sample(rng):
    noise = acquire(np.zeros((2, 64, 64)), coil_maps(3, (64, 64)), 0.5, rng).reshape(6, -1)
    np.testing.assert_allclose(np.cov(noise), 0.25 * np.eye(6), atol=0.015)
    assert noise.real.var() == pytest.approx(0.125, rel=0.03)
