import doctest
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from mrisbl import sbl
from mrisbl.benchmark.sparse import (
    AS_PUBLISHED,
    EXACT_EM,
    FAST,
    KERNELS,
    METHODS,
    WOODBURY,
    dct_problem,
    estimate,
    spike_train,
)
from mrisbl.errors import DataError, UsageError


def gaussian(rng, parts, *shape):
    return rng.standard_normal((*shape, parts)) @ np.array([1, 1j][:parts]) / np.sqrt(parts)


def error(mean, truth):
    return np.linalg.norm(mean - truth) / np.linalg.norm(truth)


def mean_error(method, make, size, seeds):
    problems = [make(size, seed) for seed in range(seeds)]
    return np.mean([problem.error_percent(method(problem)) for problem in problems])


def test_example_in_the_docstring():
    assert doctest.testmod(sbl) == (0, 7)


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("parts", [1, 2])
def test_exact_em_follows_the_textbook_for_tasks_of_different_sizes(rng, parts, learn):
    matrices = [gaussian(rng, parts, rows, 12) for rows in (9, 6)]
    data = [gaussian(rng, parts, rows) for rows in (9, 6)]
    settings = replace(sbl.EXACT, iterations=5, first_precision=parts)
    result = sbl.solve(matrices, data, noise_std=None if learn else [0.1, 0.3], settings=settings)

    prior = np.ones(12)
    noise = [0.3 * np.mean(abs(y) ** 2) for y in data] if learn else [0.01, 0.09]
    for _ in range(5):
        used, means, variances = (prior, list(noise)), [], []
        for task, (a, y) in enumerate(zip(matrices, data, strict=True)):
            covariance = np.linalg.inv(a.conj().T @ a / noise[task] + np.diag(1 / prior))
            means.append(covariance @ a.conj().T @ y / noise[task])
            variances.append(covariance.diagonal().real)
            if learn:
                unsure = (a @ covariance @ a.conj().T).diagonal().real
                noise[task] = np.mean(abs(y - a @ means[-1]) ** 2 + unsure)
        prior = np.mean(np.abs(means) ** 2 + variances, axis=0)
    assert np.allclose(result.mean, means)
    assert np.allclose(result.variance(), variances)
    assert np.allclose(result.prior_variance, used[0])
    assert np.allclose(result.noise_std**2, used[1])


def test_both_forms_of_exact_em_give_the_same_mean():
    problem = dct_problem(256, 0)
    assert error(METHODS[EXACT_EM](problem), METHODS[WOODBURY](problem)) < 1e-4


@pytest.mark.parametrize("size", [512, pytest.param(4096, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_cofem_has_the_error_of_exact_em(size):
    exact = mean_error(METHODS[WOODBURY], dct_problem, size, 5)
    assert exact == pytest.approx(3.4, rel=0.15)
    assert mean_error(METHODS[AS_PUBLISHED], dct_problem, size, 5) == pytest.approx(exact, rel=0.1)
    assert mean_error(METHODS[FAST], dct_problem, size, 5) < 1.05 * exact


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_constraint_recovers_a_spike_train_better(seed):
    problem = spike_train(KERNELS["exponential decay"], 256, seed)
    free, constrained = (estimate(sbl.DEFAULT, problem, flag) for flag in (False, True))
    assert constrained.min() >= 0
    assert problem.error_percent(constrained) < problem.error_percent(free)


def test_drawn_variances_match_dense_algebra(rng):
    matrix = gaussian(rng, 2, 20, 40)
    result = sbl.solve(matrix, matrix[:, 3] + 0.1 * gaussian(rng, 2, 20), noise_std=0.1)
    covariance = np.linalg.inv(matrix.conj().T @ matrix / 0.01 + np.diag(1 / result.prior_variance))
    assert np.allclose(result.variance(draws=400), covariance.diagonal().real, 0.2, 0)
    predicted = (matrix @ covariance @ matrix.conj().T).diagonal().real
    assert np.allclose(result.variance(sbl.Matrix(matrix), 400), predicted, 0.2, 0)


def test_every_kind_of_matrix_gives_the_same_answer(rng):
    matrix = rng.standard_normal((20, 40)) * (rng.random((20, 40)) < 0.5)
    matrix[:, 0] = 0
    kinds = matrix, matrix.tolist(), scipy.sparse.csc_matrix(matrix), aslinearoperator(matrix)
    for kind in kinds:
        assert error(sbl.solve(kind, matrix[:, 3], noise_std=1e-3).mean, np.eye(40)[3]) < 0.01


def test_shared_precisions_recover_what_one_task_cannot(rng):
    truth = rng.standard_normal((6, 128)) * (np.arange(128) < 18)
    matrix = rng.standard_normal((32, 128))
    data = truth @ matrix.T + 0.01 * rng.standard_normal((6, 32))
    assert error(sbl.solve(matrix, data, noise_std=0.01).mean, truth) < 0.01
    assert error(sbl.solve(matrix, data[0], noise_std=0.01).mean, truth[0]) > 0.2


@pytest.mark.parametrize("settings", [sbl.DEFAULT, sbl.EXACT])
def test_real_image_from_fourier_samples_of_its_wavelets(rng, settings):
    shape = (16, 16)
    truth = rng.standard_normal(shape) * (rng.random(shape) < 0.05)
    sampling = sbl.Undersampling(rng.random(shape) < 0.4) @ sbl.Fourier(shape)
    operator = sampling @ sbl.RealToComplex(shape) @ sbl.Adjoint(sbl.OrthogonalWavelet(shape))
    data = operator.forward(truth) + 1e-3 * gaussian(rng, 2, *operator.output_shape)
    mean = sbl.solve(operator, data, noise_std=1e-3, settings=settings).mean
    assert np.isrealobj(mean)
    assert error(mean, truth) < 0.01


def test_noise_level_is_learned_from_enough_rows(rng):
    matrix = rng.standard_normal((400, 40))
    result = sbl.solve(matrix, matrix[:, 3] + 0.05 * rng.standard_normal(400))
    assert result.noise_std == pytest.approx(0.05, rel=0.1)


def test_units_change_nothing():
    problem = dct_problem(256, 0)
    means = [
        sbl.solve(problem.operator, unit * problem.data, noise_std=unit * 0.01).mean / unit
        for unit in (1.0, 1e-12, 1e9)
    ]
    assert np.allclose(means[1:], means[0], atol=1e-5)


@pytest.mark.parametrize("settings", [sbl.DEFAULT, sbl.FAST])
def test_nearly_noiseless_data_give_a_nearly_exact_answer(settings):
    problem = dct_problem(512, 0)
    data = problem.operator.forward(problem.truth)
    result = sbl.solve(problem.operator, data, noise_std=1e-7, settings=settings)
    assert error(result.mean, problem.truth) < 1e-4


def test_preconditioning_serves_columns_of_any_scale(rng):
    matrix = rng.standard_normal((32, 64)) * np.logspace(-3, 3, 64)
    data, truth = matrix[:, 3], np.eye(64)[3]
    plain = replace(sbl.FAST, precondition=False)
    assert error(sbl.solve(matrix, data, noise_std=1e-6, settings=sbl.FAST).mean, truth) < 0.01
    assert error(sbl.solve(matrix, data, noise_std=1e-6, settings=plain).mean, truth) > 0.5


@pytest.mark.parametrize(
    ("operator", "data", "options", "kind", "cause"),
    [
        (np.eye(3), np.ones((3, 1)), {}, UsageError, "shape"),
        (np.eye(3), [1, np.nan, 0], {}, DataError, "finite"),
        (np.eye(3), np.zeros(3), {}, DataError, "all zero"),
        (np.zeros((3, 3)), np.ones(3), {}, DataError, "operator is zero"),
        (np.eye(3), np.ones(3), {"noise_std": 0}, UsageError, "positive"),
        (1j * np.eye(3), np.ones(3), {"nonnegative": True}, UsageError, "RealToComplex"),
        ([np.eye(3)] * 2, [np.ones(3)], {}, UsageError, "as many"),
        (sbl.Dct((512, 512)), np.ones((512, 512)), {"settings": sbl.EXACT}, UsageError, "GB"),
    ],
)
def test_bad_input_is_refused_with_its_cause(operator, data, options, kind, cause):
    with pytest.raises(kind, match=cause):
        sbl.solve(operator, data, **options)


@pytest.mark.parametrize("change", [{"probes": 0}, {"relaxation": 2}, {"first_precision": 0}])
def test_bad_settings_are_refused(change):
    with pytest.raises(UsageError):
        sbl.Settings(**change)
