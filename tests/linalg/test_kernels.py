"""Each compiled kernel against its portable twin, run on arrays of another library."""

import array_api_strict as strict
import numpy as np
import pytest
import scipy.ndimage

from mrisbl.linalg import channels, fields, kronecker, stencil
from mrisbl.linalg.stationary import Level, cosine_filters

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
@pytest.mark.parametrize(("size", "dilation"), [(3, 1), (2, 3)])
@pytest.mark.parametrize("block", [4, 2])
def test_kronecker(grid, size, dilation, block, rng):
    details = Level(grid, cosine_filters(size), dilation).details
    among_channels = np.concatenate([positive_field(rng, block, grid) for _ in range(4 // block)])
    weights = among_channels, positive_field(rng, len(details.taps), grid)
    images = rng.standard_normal((2, 4, *grid), np.float32)
    agree(kronecker.weighted_normal, images[0], details, *weights)
    agree(kronecker.weighted_moments, images, details, *weights)
    roots = [fields.invert(field)[1] for field in weights]
    agree(kronecker.weighted_adjoint, details.forward(images[0]), details, *roots)


@pytest.mark.parametrize("grid", GRIDS)
def test_fields(grid, rng):
    field, x = positive_field(rng, 5, grid), rng.standard_normal((5, *grid), np.float32)
    agree(fields.invert, field)
    agree(fields.apply_coarse, x, fields.invert(field)[1])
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
