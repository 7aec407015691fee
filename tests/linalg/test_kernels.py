"""Each compiled kernel against its portable twin, run on arrays of another library."""

import array_api_strict as strict
import numpy as np
import pytest
import scipy.ndimage

from mrisbl.linalg import channels, fields, kronecker, stencil
from mrisbl.linalg.arrays import add_scaled, standard_normal
from mrisbl.linalg.devices import HOST
from mrisbl.linalg.stationary import Level, cosine_filters
from mrisbl.linalg.wavelets import wavelet_filters

GRIDS = [(6, 64), (7, 131), (2, 3), (3, 4, 65)]


def agree(function, *arguments):
    portable = [
        strict.asarray(np.array(a)) if getattr(a, "dtype", None) in ("f", "F") else a
        for a in arguments
    ]
    ours, expected = function(*arguments), function(*portable)
    pairs = zip(ours, expected, strict=True) if isinstance(ours, tuple) else [(ours, expected)]
    for a, b in pairs:
        np.testing.assert_allclose(a, np.from_dlpack(b), atol=2e-5 * abs(a).max())


def positive_field(rng, size, grid):
    a = rng.standard_normal((size, 2 * size + 3, *((n + 1) // 2 for n in grid)), np.float32)
    return np.einsum("ik...,jk...->ij...", a, a)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(("size", "dilation", "block"), [(3, 1, 4), (3, 1, 2), (2, 3, 2)])
def test_kronecker(grid, size, dilation, block, rng):
    filters = [cosine_filters(n) for n in (2, size, size)[-len(grid) :]]
    check_kronecker(Level(grid, filters, dilation).details, block, rng)


def test_kronecker_with_a_wavelet_longer_than_the_image(rng):
    check_kronecker(Level((9, 37), wavelet_filters("db2"), 24).details, 2, rng)


def check_kronecker(details, block, rng):
    grid = details.input_shape
    among_channels = np.concatenate([positive_field(rng, block, grid) for _ in range(4 // block)])
    weights = among_channels, positive_field(rng, len(details.taps), grid)
    images = standard_normal(rng, (2, 2, *grid), HOST)
    agree(kronecker.weighted_normal, images[0], details, *weights)
    agree(kronecker.weighted_moments, images, details, *weights)
    roots = [fields.invert(field)[1] for field in weights]
    agree(kronecker.weighted_adjoint, details.forward(images[0]), details, *roots)


@pytest.mark.parametrize("grid", GRIDS)
def test_fields(grid, rng):
    field, x = positive_field(rng, 6, grid), standard_normal(rng, (3, *grid), HOST)
    agree(fields.invert, field)
    agree(fields.transpose, fields.invert(field)[1])
    agree(channels.mix_channels, x, fields.invert(field)[1])
    inverse = np.linalg.inv(np.moveaxis(field, (0, 1), (-2, -1)))
    assert np.allclose(np.moveaxis(fields.invert(field)[0], (0, 1), (-2, -1)), inverse, atol=1e-5)


@pytest.mark.parametrize("grid", GRIDS)
def test_channels_and_blur(grid, rng):
    x = rng.standard_normal((4, *grid), np.float32)
    agree(channels.from_channels, x)
    agree(channels.to_channels, channels.from_channels(x))
    axes = range(1, x.ndim)
    expected = scipy.ndimage.gaussian_filter(x, 2, mode="wrap", radius=5, axes=tuple(axes))
    np.testing.assert_allclose(stencil.blur(x, 2, len(grid)), expected, atol=1e-5)
    agree(stencil.blur, channels.from_channels(x), 2, len(grid))


@pytest.mark.parametrize("factors", [(2, 1, 1, 1), (3, 1, 1)])
def test_scaled_sums_of_arrays_in_any_order(factors, rng):
    total, x = standard_normal(rng, (2, 2, 3, 9, 5), HOST).mT
    factors = rng.standard_normal(factors, np.float32)
    expected = total + factors * x
    np.testing.assert_allclose(add_scaled(total, factors, x), expected, atol=1e-5)
