"""The double loop as an image method uses it: complex, single precision, and all else learned."""

import numpy as np
import pytest

from mrisbl.inference.bounds import Term
from mrisbl.inference.double_loop import BoundPosterior, Newton, Reweighting
from mrisbl.inference.engine import Schedule, iterate
from mrisbl.inference.estimators import Draws
from mrisbl.inference.exact import as_real, criterion, dense_matrix, exact_spread, from_real
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.potentials import Laplace
from mrisbl.linalg.arrays import standard_normal
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.stationary import StationaryWavelet, cosine_filters
from mrisbl.linalg.stencil import Stencil

NOISE = 0.1  # of each real component


def blocks(side, dtype):
    image = np.zeros((2, side, side), dtype)
    image[:, side // 4 : side // 2, 1 : -side // 3] = [[[1 + 1j]], [[0.5j - 1]]]
    return image


def denoising(truth, rng, gain=1.0):
    twice = Stencil(truth.shape[1:], np.zeros((1, 2), int), np.ones((2, 1)))
    clean = twice.forward(truth)
    data = gain * (clean + NOISE * standard_normal(rng, clean.shape, clean))
    start = np.full(2, gain**2 * NOISE**2, data.real.dtype)
    likelihood = Likelihood(twice, data, start, learn_noise=True)
    wavelet = StationaryWavelet(truth.shape[1:], [cosine_filters(2)] * 2)
    share = np.repeat([1 / 4, 1 / 16], 3)[:, None, None]
    term = Term(Laplace(), wavelet, group_axes=(0,), learn_axes=(-2, -1), share=share)

    def by_diagonal(likelihood, prior):
        assert prior.transform is wavelet
        diagonal = 2 * likelihood.weight + np.sum(
            prior.precision * share.astype(start.dtype), axis=1
        )
        return lambda residual: residual / diagonal

    return BoundPosterior(likelihood, term.bound(likelihood.backprojection / 2), by_diagonal)


def denoise(truth, inner_loop, gain=1.0):
    rng, limits = np.random.default_rng(0), Limits(10)
    posterior = denoising(truth, rng, gain)
    return iterate(
        posterior, Draws(4, limits, rng), Schedule(12, 0, limits), None, None, inner_loop
    )


@pytest.mark.parametrize("inner_loop", [None, Newton(2, Limits(5)), Reweighting(2, Limits(5))])
def test_scales_and_noise_are_learned_in_single_precision(inner_loop):
    truth = blocks(24, np.complex64)
    fit = denoise(truth, inner_loop)
    prior = fit.posterior.prior
    assert (fit.mean.dtype, prior.precision.dtype) == (np.complex64, np.float32)
    assert (prior.scale.shape, prior.precision.shape) == ((1, 6, 1, 1), (1, 6, 24, 24))
    assert np.mean(abs(fit.mean - truth) ** 2) < 0.6 * NOISE**2  # the plain average has 1
    np.testing.assert_allclose(fit.posterior.likelihood.noise_variance, 2 * NOISE**2, rtol=0.3)


@pytest.mark.parametrize("gain", [1e-7, 1e5])
def test_the_result_follows_the_units_of_the_data(gain):
    truth, newton = blocks(12, np.complex64), Newton(2, Limits(5))
    scaled, plain = denoise(truth, newton, gain), denoise(truth, newton)
    np.testing.assert_allclose(scaled.mean / gain, plain.mean, atol=2e-3)


def test_learning_never_raises_the_criterion(rng):
    values, limits = [], Limits(200, 1e-10)

    def record(fit):
        values.append(criterion(fit.posterior))

    posterior = denoising(blocks(4, np.complex128), rng)
    iterate(posterior, exact_spread, Schedule(12, 0, limits), None, record, Newton(3, limits))
    assert np.all(np.diff(values) < 0)


def test_the_hessian_of_complex_groups_is_the_gradient_s_derivative(rng):
    posterior = denoising(blocks(4, np.complex128), rng)
    x, bound = posterior.likelihood.backprojection, posterior.prior
    steps = 1e-6 * from_real(np.eye(2 * x.size), x)
    gradients = [[bound.around(y).normal(y) for y in x + sign * steps] for sign in (1, -1)]
    differences = as_real(np.subtract(*gradients)) / 2e-6
    np.testing.assert_allclose(dense_matrix(bound.around(x).hessian(x), x), differences, atol=1e-5)
