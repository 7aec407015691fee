"""The finite-difference prior, real images, and the vb and map methods."""

import h5py
import numpy as np
import pytest

from mrisbl.errors import DataError
from mrisbl.linalg.stationary import JoinedBands
from mrisbl.linalg.stencil import Differences
from mrisbl.mri.calibration import Noise, calibrate
from mrisbl.mri.models import map as map_model
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import make_settings
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

NOISE = 0.01
MODELS = [{"preset": "differences"}, {"method": "vb"}, {"method": "map"}]


def scan(images, n_coils=1, give_maps=False):
    rng, grid = np.random.default_rng(1), images.shape[1:]
    maps = coil_maps(n_coils, grid) if n_coils > 1 else np.ones((1, *grid), np.complex64)
    mask = np.stack([make_mask("poisson", grid, 2.5, calibration=12, rng=rng) for _ in images])
    kspace = acquire(images, maps, NOISE, rng) * mask[:, None]
    return Measurement(kspace, mask.astype(np.uint16), maps=maps if give_maps else None)


def recon(measurement, **settings):
    return reconstruct_unit(measurement, make_settings(settings), np.random.default_rng(0))


def error(result, images):
    return np.linalg.norm(abs(result.mean) - abs(images)) / np.linalg.norm(images)


@pytest.mark.parametrize("grid", [(9,), (6, 7), (4, 5, 6)])
def test_joined_differences_are_rolls_with_the_right_adjoint(grid, rng):
    transform = JoinedBands([Differences(grid), Differences(grid, 2)])
    x = rng.standard_normal((2, *grid))
    rolls = [np.roll(x, -step, axis) - x for step in (1, 2) for axis in range(1, x.ndim)]
    bands = transform.forward(x)
    np.testing.assert_allclose(bands, np.stack(rolls, axis=1))
    y = rng.standard_normal(bands.shape)
    assert np.vdot(bands, y) == pytest.approx(np.vdot(x, transform.adjoint(y)))


@pytest.mark.parametrize("settings", MODELS, ids=str)
@pytest.mark.parametrize(
    ("grid", "n_contrasts", "n_coils"), [((63, 50), 2, 1), ((64, 64), 1, 4), ((24, 26, 15), 2, 2)]
)
def test_models_beat_zero_filling(settings, grid, n_contrasts, n_coils):
    images = phantom(grid, n_contrasts)
    measurement = scan(images, n_coils, give_maps=len(grid) == 3)
    result = recon(measurement, **settings)
    assert result.mean.dtype == np.complex64
    assert error(result, images) < 0.6 * error(recon(measurement, method="zero-filled"), images)
    if settings.get("method") == "map":
        assert result.variance is result.magnitude_std is result.phase_std is None
    else:
        missed = np.sum(abs(abs(result.mean) - abs(images)) ** 2)
        assert 0.5 < np.sqrt(missed / np.sum(result.magnitude_std**2)) < 2.5


@pytest.mark.parametrize(("n_coils", "give_maps"), [(1, False), (2, True)])
def test_knowing_that_images_are_real_lowers_the_error(n_coils, give_maps):
    images = abs(phantom((64, 64), 2)) * np.array([1, -1], np.float32)[:, None, None]
    measurement = scan(images, n_coils, give_maps)
    real, free = (recon(measurement, preset="differences", real=real) for real in (True, False))
    assert real.mean.dtype == np.complex64
    assert not real.mean.imag.any()
    assert not real.phase_std.any()
    assert np.linalg.norm(real.mean - images) < 0.8 * np.linalg.norm(free.mean - images)


def test_estimated_maps_take_the_phase_of_real_images():
    images = abs(phantom((64, 64)))
    measurement = scan(images, 4)
    result = recon(measurement, preset="differences", real=True)
    assert error(result, images) < 0.6 * error(recon(measurement, method="zero-filled"), images)
    truth = images * coil_maps(4, (64, 64))
    assert np.linalg.norm(result.mean * result.maps - truth) < 0.15 * np.linalg.norm(truth)


def test_images_with_phase_are_not_taken_for_real():
    with pytest.raises(DataError, match="have phase"):
        recon(scan(phantom((48, 48))), preset="differences", real=True)


def test_map_minimises_the_stated_objective():
    """Against a primal-dual solver on the objective written out with rolls."""
    images, scale = phantom((32, 32), 2), 0.03
    problem = calibrate(scan(images), Noise.given(5 * NOISE, 2, 1), 1)
    likelihood = problem.likelihood
    settings = make_settings({"method": "map", "scale": scale, "levels": 1, "tolerance": 1e-5})
    found = map_model.build(likelihood, settings, np.random.default_rng(0)).fit().mean

    low, high = ([[0.5, sign * 0.5]] for sign in (1, -1))
    haar = [np.transpose(a) @ b for a, b in ((low, high), (high, low), (high, high))]
    differences = [np.array([[-1, 1], [0, 0]]), np.array([[-1, 0], [1, 0]])]
    filters = [3 / 16 * taps for taps in haar] + [3 / 32 * taps for taps in differences]
    responses = np.fft.fft2(filters, (32, 32))[:, None] / scale
    density = np.stack([sampling.density for sampling in likelihood.operator.samplings])
    data = np.fft.fft2(likelihood.weight * likelihood.backprojection)
    step = 0.002
    dual_step = 1 / (step * (abs(responses) ** 2).sum(0).max())
    x = previous = np.zeros_like(data)
    dual = 0
    for _ in range(1500):
        dual = dual + dual_step * np.fft.ifft2(responses * (2 * x - previous))
        dual /= np.maximum(np.linalg.norm(dual, axis=1, keepdims=True), 1)
        pull = data - (responses.conj() * np.fft.fft2(dual)).sum(0)
        previous, x = x, (x + step * pull) / (1 + step * likelihood.weight * density)
    assert np.linalg.norm(found - np.fft.ifft2(x)) < 0.005 * np.linalg.norm(found)


def test_a_given_scale_does_not_depend_on_the_units_of_the_data():
    measurement = scan(phantom((48, 48)))
    louder = Measurement(1024 * measurement.kspace, measurement.counts)
    quiet, loud = (recon(m, method="vb", scale=0.02).mean for m in (measurement, louder))
    np.testing.assert_allclose(loud / 1024, quiet, atol=1e-4)


def test_map_writes_no_variance_and_says_so(cli):
    with h5py.File("kspace.h5", "w") as file:
        file["kspace"] = scan(phantom((48, 48))).kspace
        file["kspace"].attrs["axes"] = "contrast,coil,y,x"
    assert "no variance" in cli("recon", "kspace.h5", "--method", "map", "-o", "out").stderr
    with h5py.File("out/recon.h5") as file:
        assert "mean" in file
        assert "variance" not in file
