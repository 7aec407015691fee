import numpy as np
import pytest

from mrisbl.simulate.phantom import phantom


@pytest.mark.parametrize("shape", [(45, 39), (48, 40), (9, 20, 17), (1, 8)])
def test_any_grid_gives_complex_images_of_order_one(shape):
    images = phantom(shape, 3)
    assert images.shape == (3, *shape)
    assert images.dtype == np.complex64
    assert 0.1 < abs(images).max() < 1.3
    assert np.ptp(np.angle(images[abs(images) > 0.05])) > 0.3


def test_every_flip_shows():
    image = abs(phantom((65, 65), 2)[1])
    for flipped in (image[::-1], image[:, ::-1], image[::-1, ::-1], image.T):
        assert np.linalg.norm(flipped - image) > 0.2 * np.linalg.norm(image)


def test_no_contrast_is_a_multiple_of_another():
    images = abs(phantom((48, 40), 32)).reshape(32, -1)
    assert np.corrcoef(images)[np.triu_indices(32, 1)].max() < 0.9999


def test_fluid_is_dark_in_t1_and_bright_in_t2():
    t1, t2 = abs(phantom((128, 128), 2))
    fluid = t2 > 0.9
    assert fluid.sum() > 50
    assert t1[fluid].max() < 0.35


def test_a_slice_is_a_plane_of_the_volume():
    volume = phantom((8, 24, 20), 2)
    np.testing.assert_allclose(phantom((24, 20), 2, height=0.25), volume[:, 5], atol=1e-4)
