"""The posterior of each prior, from matrices that are built here without the operators."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import pywt

from mrisbl.inference.estimators import Draws
from mrisbl.linalg.cg import Limits
from mrisbl.mri.calibration import Noise, calibrate
from mrisbl.mri.models import orthogonal, pooled
from mrisbl.mri.settings import Settings
from mrisbl.mri.solve import infer
from mrisbl.mri.uncertainty import error_maps, posterior_images
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom

GRID, N, CONTRASTS, NOISE = (8, 12), 96, 2, 0.03
PIXELS = np.eye(N).reshape(N, *GRID)


def measure(n_coils):
    rng = np.random.default_rng(0)
    maps = coil_maps(n_coils, GRID)
    mask = rng.random((CONTRASTS, *GRID)) < 0.45
    mask[:, 3:6, 5:8] = True
    kspace = acquire(phantom(GRID, CONTRASTS), maps, NOISE, rng) * mask[:, None]
    measurement = Measurement(kspace, mask.astype(np.uint16), maps=maps)
    return measurement, calibrate(measurement, Noise.given(NOISE, CONTRASTS, n_coils), 1)


def data_terms(measurement, scales):
    """The real precision and right-hand side, ordered (part, contrast, pixel)."""
    normal = np.zeros((CONTRASTS, N, CONTRASTS, N), complex)
    rhs = np.zeros((CONTRASTS, N), complex)
    for c, (mask, scale) in enumerate(zip(measurement.mask, scales, strict=True)):
        images = np.fft.ifftshift(PIXELS[:, None] * measurement.maps, (2, 3))
        kspace = np.fft.fftshift(np.fft.fft2(images, norm="ortho"), (2, 3))
        encoding, precision = kspace[..., mask].reshape(N, -1).T, 2 * (scale / NOISE) ** 2
        normal[c, :, c] = precision * encoding.conj().T @ encoding
        rhs[c] = precision * encoding.conj().T @ measurement.kspace[c][:, mask].ravel() / scale
    normal = normal.reshape(CONTRASTS * N, -1)
    precision = np.block([[normal.real, -normal.imag], [normal.imag, normal.real]])
    return precision, np.concatenate([rhs.real, rhs.imag]).ravel()


def wavelet_matrix():
    rows = [pywt.wavedecn(pixel, "haar", "periodization", level=2) for pixel in PIXELS]
    return np.array([pywt.coeffs_to_array(row)[0].ravel() for row in rows]).T


def orthogonal_precision(precisions):
    wavelet = wavelet_matrix()
    return np.kron(np.eye(2 * CONTRASTS), wavelet.T * precisions.ravel() @ wavelet)


def pooled_precision(prior):
    total, by_part = 0, [0, 2, 1, 3]
    responses = prior.transform.split(PIXELS)
    for bands, channel_field, band_field in zip(
        responses, prior.channels, prior.bands, strict=True
    ):
        for y, x in itertools.product(*map(range, GRID)):
            taps, cell = bands[:, :, y, x], (..., y // 2, x // 2)
            total += np.kron(
                channel_field.matrix[cell][np.ix_(by_part, by_part)],
                taps @ band_field.matrix[cell] @ taps.T,
            )
    return total


def moments(precision, rhs):
    covariance = np.linalg.inv(precision)
    real, imaginary = (covariance @ rhs).reshape(2, CONTRASTS, *GRID)
    return real + 1j * imaginary, covariance


@pytest.mark.parametrize("n_coils", [1, 3])
@pytest.mark.parametrize("module", [pooled, orthogonal])
def test_mean_and_pixel_variances(module, n_coils, rng):
    measurement, problem = measure(n_coils)
    own = {"prior": "orthogonal", "probes": 30} if module is orthogonal else {}
    settings = Settings(iterations=4, cg_steps=60, levels=2, **own)
    fit = module.build(problem.likelihood, settings, rng).fit()
    prior = fit.posterior.prior
    precision, rhs = data_terms(measurement, problem.scales)
    precision += (
        pooled_precision(prior) if module is pooled else orthogonal_precision(prior.precision)
    )
    mean, covariance = moments(precision, rhs)
    assert np.linalg.norm(fit.mean - mean) < 2e-3 * np.linalg.norm(mean)

    draws = Draws(400, Limits(60, 1e-3), rng)(fit.posterior).vectors
    variance, magnitude_std, _ = error_maps(fit.mean, draws, None)
    blocks = np.einsum("apbp->abp", covariance.reshape(2, CONTRASTS * N, 2, -1))
    direction = np.array([mean.real.ravel(), mean.imag.ravel()]) / abs(mean.ravel())
    along = np.einsum("ap,abp,bp->p", direction, blocks, direction)
    for ratio in (variance.ravel() / np.trace(blocks), magnitude_std.ravel() ** 2 / along):
        assert ratio.mean() == pytest.approx(1, abs=0.04)
        assert abs(ratio - 1).max() < 0.3


@pytest.mark.xfail(strict=True, reason="the guide and the rescaled draws move it off the posterior")
def test_the_variance_that_ships_is_the_posterior_s(rng):
    measurement, _ = measure(3)
    settings = Settings(iterations=4, cg_steps=20, draws=100)
    solved = infer(
        measurement, 1, settings, rng, Noise.given(NOISE, CONTRASTS, 3), lambda fit: None
    )
    images = posterior_images(
        solved.problem, solved.model, solved.fit, solved.validation.widening, rng, True
    )
    precision, rhs = data_terms(measurement, solved.problem.scales)
    covariance = moments(precision + pooled_precision(solved.fit.posterior.prior), rhs)[1]
    exact = np.diag(covariance).reshape(2, CONTRASTS, *GRID).sum(0)
    ratio = images["variance"] / (exact * solved.problem.scales[:, None, None] ** 2)
    assert ratio.mean() == pytest.approx(1, abs=0.04)
    assert abs(ratio - 1).max() < 0.3


def test_the_published_method_follows_exact_em(rng):
    measurement, problem = measure(3)
    model = orthogonal.build(
        problem.likelihood, Settings(prior="orthogonal", levels=2, probes=200, cg_steps=80), rng
    )
    fit = replace(model, schedule=replace(model.schedule, iterations=5, tolerance=0)).fit()

    data_precision, rhs = data_terms(measurement, problem.scales)
    wavelet, precisions = np.kron(np.eye(2 * CONTRASTS), wavelet_matrix()), np.ones(N)
    for _ in range(5):
        used = precisions
        mean, covariance = moments(data_precision + orthogonal_precision(used), rhs)
        second = (wavelet @ covariance @ rhs) ** 2 + np.diag(wavelet @ covariance @ wavelet.T)
        precisions = 1 / second.reshape(-1, N).mean(0)
    assert np.linalg.norm(fit.mean - mean) < 0.02 * np.linalg.norm(mean)
    assert np.median(abs(np.log(fit.posterior.prior.precision.ravel() / used))) < 0.1
