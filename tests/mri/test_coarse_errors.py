import numpy as np

from mrisbl.linalg.arrays import standard_normal
from mrisbl.linalg.devices import HOST
from mrisbl.linalg.fft import to_kspace
from mrisbl.mri.coils import CoilMaps
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.sampling import MaskedFourier
from mrisbl.mri.uncertainty import with_coarse_errors


def test_only_each_contrast_s_missing_frequencies_change(rng):
    masks = rng.integers(2, size=(2, 20, 15))
    masks[:, 10, 7] = masks[:, 0, 0] = 0
    samplings = [MaskedFourier(mask, HOST) for mask in masks]
    encoding = Encoding(CoilMaps(np.ones((1, 20, 15), np.complex64)), samplings)
    draws = standard_normal(rng, (3, *masks.shape), HOST)
    after, before = (to_kspace(x, (-2, -1)) for x in (with_coarse_errors(draws, encoding), draws))
    np.testing.assert_allclose(after * masks, before * masks, atol=1e-5)
    gains = abs(after / before)
    assert gains[..., 10, 7].min() > 1.5 and gains[..., 0, 0].max() < 1


def test_with_coils_only_the_depth_of_a_gap_is_raised(rng):
    mask = np.ones((64, 8), int)
    mask[30], mask[34:43] = 0, 0
    encoding = Encoding(CoilMaps(np.ones((8, 64, 8), np.complex64)), [MaskedFourier(mask, HOST)])
    draws = standard_normal(rng, (1, 1, 64, 8), HOST)
    after, before = (to_kspace(x, (-2, -1)) for x in (with_coarse_errors(draws, encoding), draws))
    assert np.flatnonzero(abs(after / before)[0, 0, :, 4] > 1.01).tolist() == [37, 38, 39]
