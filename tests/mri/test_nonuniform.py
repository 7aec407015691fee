import sys

import numpy as np
import pytest

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import standard_normal
from mrisbl.mri.nonuniform import NonuniformFourier
from mrisbl.mri.sampling import MaskedFourier
from mrisbl.simulate.trajectories import make_trajectory

pytest.importorskip("finufft")
LIKE = np.zeros(0, np.complex64)


def sampling_at(points, grid):
    return NonuniformFourier(points, np.arange(len(points)) // 10, grid, LIKE)


def direct_sum(points, grid):
    pixels = np.indices(grid).reshape(len(grid), -1) - np.array(grid)[:, None] // 2
    return np.exp(-2j * np.pi * points @ pixels) / np.sqrt(pixels.shape[1])


def error(values, exact):
    return np.linalg.norm(values.ravel() - exact.ravel()) / np.linalg.norm(exact)


@pytest.mark.parametrize("grid", [(12, 9), (128, 96), (5, 8, 7)])
@pytest.mark.parametrize("stacked", [False, True])
def test_operator_agrees_with_a_direct_fourier_sum(rng, grid, stacked):
    points = rng.uniform(-0.5, 0.5, (90, len(grid)))
    if stacked:
        points[:, 0] = np.trunc(points[:, 0] * grid[0]) / grid[0]
    kept = rng.random(90) < 0.8
    whole = sampling_at(points, grid)
    assert whole.density.mean() == pytest.approx(90 / np.prod(grid), rel=1e-4)
    sampling, matrix = whole.weighted(kept), direct_sum(points, grid) * kept[:, None]
    x, y = standard_normal(rng, (2, *grid), LIKE), standard_normal(rng, (2, 90), LIKE)
    samples = x.reshape(2, -1) @ matrix.T
    assert error(sampling.forward(x), samples) < 1e-4
    assert error(sampling.adjoint(y), y @ matrix.conj()) < 1e-4
    assert error(sampling.normal(x), samples @ matrix.conj()) < 1e-4


def test_density_is_the_diagonal_of_the_normal_operator_in_k_space(rng):
    grid, points = (6, 5), rng.uniform(-0.5, 0.5, (40, 2))
    cells = np.stack(np.meshgrid(*map(np.fft.fftfreq, grid), indexing="ij"), -1).reshape(-1, 2)
    overlaps = direct_sum(points, grid) @ direct_sum(cells, grid).conj().T
    assert error(sampling_at(points, grid).density, (abs(overlaps) ** 2).sum(0)) < 1e-5


def test_points_on_the_grid_give_the_cartesian_operator(rng):
    cartesian = MaskedFourier(rng.integers(2, size=(8, 7)), LIKE)
    sampling = sampling_at(cartesian.frequencies.T / (8, 7), (8, 7))
    x = standard_normal(rng, (8, 7), LIKE)
    assert error(sampling.forward(x), cartesian.forward(x)) < 1e-4
    assert error(sampling.density, cartesian.density) < 1e-5


@pytest.mark.parametrize("kind", ["radial", "spiral"])
def test_compensation_gives_a_fully_sampled_image_back(kind):
    y, x = np.indices((48, 48)) - 24
    image = np.exp(-((x - 3) ** 2 + y**2) / 18).astype(np.complex64)
    sampling = sampling_at(make_trajectory(kind, (48, 48), 1).reshape(-1, 2), (48, 48))
    assert error(sampling.adjoint(sampling.forward(image) * sampling.compensation), image) < 0.1


def test_normal_operator_keeps_to_the_array_api(rng):
    xp = pytest.importorskip("array_api_strict")
    points, x = rng.uniform(-0.5, 0.5, (30, 2)), standard_normal(rng, (2, 6, 5), LIKE)
    strict = NonuniformFourier(points, np.arange(30), (6, 5), xp.asarray(LIKE))
    expected = sampling_at(points, (6, 5)).normal(x)
    assert error(np.from_dlpack(strict.normal(xp.asarray(x))), expected) < 1e-5
    assert error(np.from_dlpack(strict.adjoint(strict.forward(xp.asarray(x)))), expected) < 1e-4


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "finufft", None)
    with pytest.raises(UsageError, match=r"mrisbl\[noncartesian\]"):
        sampling_at(np.zeros((1, 2)), (4, 4)).forward(np.ones((4, 4), np.complex64))
