"""Our transforms against NumPy's FFT in double precision."""

import numpy as np
import pytest

from mrisbl.linalg.arrays import standard_normal
from mrisbl.linalg.devices import HOST
from mrisbl.linalg.fft import fft, filtered, ifft

SHAPES = [(2, 3, 64, 80), (109, 46), (2, 67, 128)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("overwrite", [False, True])
def test_transforms_of_arrays_in_any_order(shape, overwrite, rng):
    x = standard_normal(rng, shape, HOST)
    for ours, theirs in (fft, np.fft.fft2), (ifft, np.fft.ifft2):
        for array in (x.copy(), x.copy().mT, x.copy().real):
            before = array.astype(complex)
            found = ours(array, (-2, -1), overwrite)
            assert found.dtype == np.complex64
            np.testing.assert_allclose(found, theirs(before, norm="ortho"), atol=1e-5)
            assert overwrite or np.array_equal(array, before)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axes", [[-2, -1], [-2], [-1]])
def test_filters_along_some_axes(shape, axes, rng):
    x = standard_normal(rng, shape, HOST)
    gains = rng.random([shape[axis] if axis in axes else 1 for axis in (-2, -1)], np.float32)
    expected = np.fft.ifft2(np.fft.fft2(x.astype(complex)) * gains)
    np.testing.assert_allclose(filtered(x, gains, axes), expected, atol=1e-5)
