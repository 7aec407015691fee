import doctest
import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from scipy import special, stats
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Lasso

from mrisbl import vb
from mrisbl.errors import DataError, SolverError, UsageError

TIGHT = vb.Settings(tolerance=1e-8, iterations=300)
NOISE_VARIANCE = 0.25


def solve(matrix, data, noise_variance, terms, **options):
    return vb.solve(matrix, data, terms, noise_std=noise_variance**0.5, **options)


@pytest.fixture
def problem(rng):
    matrix = rng.standard_normal((8, 12))
    truth = np.where(np.arange(12) % 4, 0.0, 2.0)
    return matrix, matrix @ truth + NOISE_VARIANCE**0.5 * rng.standard_normal(8), NOISE_VARIANCE


def models():
    rng = np.random.default_rng(1)
    pairs = vb.Reshape((12,), (6, 2))
    votes = vb.Logistic(labels=rng.choice([-1, 1], 20))
    return {
        "laplace": [vb.Term(vb.Laplace(0.5))],
        "differences": [
            vb.Term(vb.Gaussian(3)),
            vb.Term(vb.Laplace(), np.diff(np.eye(12), axis=0)),
        ],
        "groups": [vb.Term(vb.Laplace(0.5), pairs, group_axes=(-1,))],
        "logistic": [vb.Term(vb.Laplace()), vb.Term(votes, rng.standard_normal((20, 12)))],
        "logistic groups": [
            vb.Term(vb.Gaussian()),
            vb.Term(vb.Logistic(), pairs, group_axes=(-1,)),
        ],
        "student": [vb.Term(vb.StudentT(0.3))],
        "student groups": [vb.Term(vb.StudentT(0.3), pairs, group_axes=(-1,), learn_axes=(-2,))],
    }


@pytest.mark.parametrize("inner_loop", ["newton", "reweighting"])
@pytest.mark.parametrize("model", models())
def test_the_criterion_never_rises(problem, model, inner_loop):
    values = []

    def record(result):
        values.append(result.criterion())

    settings = vb.Settings(inner_loop=inner_loop, iterations=15)
    solve(*problem, models()[model], settings=settings, callback=record)
    assert np.diff(values).max() < 1e-9
    assert values[-1] < values[0] - 0.01


@pytest.mark.parametrize("model", [name for name in models() if "student" not in name])
def test_log_concave_models_have_one_optimum(problem, model, rng):
    first, *others = (
        solve(*problem, models()[model], settings=TIGHT, start=size * rng.standard_normal(12))
        for size in (0, 1, 100)
    )
    for other in others:
        assert other.converged
        np.testing.assert_allclose(other.mean, first.mean, atol=1e-5)
        np.testing.assert_allclose(other.variance(), first.variance(), rtol=1e-4)
        assert other.criterion() == pytest.approx(first.criterion(), abs=1e-8)


def test_gaussian_potentials_are_exact(problem):
    matrix, data, noise = problem
    result = solve(*problem, [vb.Term(vb.Gaussian(2))], settings=TIGHT)
    covariance = np.linalg.inv(matrix.T @ matrix / noise + np.eye(12) / 4)
    evidence = stats.multivariate_normal(cov=4 * matrix @ matrix.T + noise * np.eye(8))
    np.testing.assert_allclose(result.mean, covariance @ matrix.T @ data / noise, atol=1e-7)
    np.testing.assert_allclose(result.variance(), covariance.diagonal())
    assert result.criterion() == pytest.approx(-evidence.logpdf(data))


def against_quadrature(name):
    """The mean's error in standard deviations, the variances' ratios, and the bound's slack."""
    matrix, data = np.array([[1.0, 0.6], [0.3, 1.0], [-0.5, 0.4]]), np.array([1.4, 0.2, -0.9])
    rows, labels = np.array([[1.0, -1.0], [0.5, 2.0], [-1.0, 0.3]]), np.array([1, -1, 1])
    axis = np.linspace(-5, 5, 401)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    terms, prior = {
        "laplace": ([vb.Term(vb.Laplace(0.5))], stats.laplace.pdf(grid, scale=0.5).prod(1)),
        "student": ([vb.Term(vb.StudentT(0.5))], stats.t.pdf(grid, 3, scale=0.5).prod(1)),
        "group": (
            [vb.Term(vb.Laplace(0.5), group_axes=(-1,))],
            np.exp(-2 * np.hypot(*grid.T)) * 2 / np.pi,
        ),
        "logistic": (
            [vb.Term(vb.Gaussian()), vb.Term(vb.Logistic(labels=labels), rows)],
            stats.norm.pdf(grid).prod(1) * special.expit(labels * (grid @ rows.T)).prod(1),
        ),
    }[name]
    joint = prior * stats.norm.pdf(data, grid @ matrix.T, NOISE_VARIANCE**0.5).prod(1)
    mean = np.average(grid, 0, joint)
    variance = np.average((grid - mean) ** 2, 0, joint)
    result = solve(matrix, data, NOISE_VARIANCE, terms, settings=TIGHT)
    slack = result.criterion() + np.log(joint.sum() * (axis[1] - axis[0]) ** 2)
    return abs(result.mean - mean) / variance**0.5, result.variance() / variance, slack


@pytest.mark.parametrize("name", ["laplace", "student", "group", "logistic"])
def test_moments_and_evidence_against_quadrature(name):
    errors, ratios, slack = against_quadrature(name)
    assert errors.max() < 0.15
    assert 0.7 < ratios.min() <= ratios.max() < 1.05
    assert 0 < slack < 1


def test_lanczos_variances_rise_to_the_exact_ones(problem):
    def variance(**choice):
        settings = vb.Settings(iterations=1, **choice)
        return solve(*problem, models()["differences"], settings=settings).variance()

    rising = [variance(variances="lanczos", vectors=steps) for steps in range(1, 13)]
    assert all(np.all(more >= fewer) for fewer, more in itertools.pairwise(rising))
    np.testing.assert_allclose(rising[-1], variance(variances="exact"))


@pytest.mark.parametrize(("variances", "vectors"), [("lanczos", 12), ("draws", 2000)])
def test_estimators_reach_the_same_optimum(problem, variances, vectors):
    exact = solve(*problem, models()["logistic"])
    settings = vb.Settings(variances=variances, vectors=vectors)
    result = solve(*problem, models()["logistic"], settings=settings)
    np.testing.assert_allclose(result.mean, exact.mean, atol=0.02)
    np.testing.assert_allclose(result.variance(), exact.variance(), rtol=0.15)


@pytest.mark.parametrize("inner_loop", ["newton", "reweighting"])
def test_the_map_estimate_is_the_lasso(problem, inner_loop):
    matrix, data, noise = problem
    settings = replace(vb.MAP, inner_loop=inner_loop)
    result = solve(*problem, models()["laplace"], settings=settings)
    lasso = Lasso(noise / 0.5 / len(data), fit_intercept=False, tol=1e-12).fit(matrix, data)
    np.testing.assert_allclose(result.mean, lasso.coef_, atol=1e-3)
    with pytest.raises(UsageError, match="no variances"):
        result.variance()


@pytest.mark.parametrize("potential", [vb.Gaussian, vb.Laplace, vb.StudentT])
def test_a_scale_is_learned_for_each_task(rng, potential):
    draw = {vb.Gaussian: stats.norm, vb.Laplace: stats.laplace, vb.StudentT: stats.t(3)}[potential]
    data = np.array([[1.0], [20.0]]) * draw.rvs(size=(2, 3000), random_state=rng)
    term = vb.Term(potential(), learn_axes=(-1,))
    settings = vb.Settings(vectors=2, tolerance=1e-8, iterations=30)
    result = solve(scipy.sparse.eye_array(3000), data, 1e-3, [term], settings=settings)
    np.testing.assert_allclose(result.scales[0].ravel(), [1, 20], rtol=0.06)


@pytest.mark.parametrize("wrap", [scipy.sparse.csr_array, aslinearoperator])
def test_any_kind_of_matrix(problem, wrap):
    matrix, data, noise = problem
    result = solve(wrap(matrix), data, noise, models()["differences"])
    expected = solve(*problem, models()["differences"])
    np.testing.assert_allclose(result.mean, expected.mean, atol=1e-6)


def test_a_complex_unknown_is_a_group_of_two(rng):
    matrix, data = (rng.standard_normal((*shape, 2)) @ [1, 1j] for shape in [(4, 6), (4,)])
    result = solve(matrix, data, 0.2, [vb.Term(vb.Laplace())], settings=TIGHT)
    real = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
    term = vb.Term(vb.Laplace(), vb.Reshape((12,), (2, 6)), group_axes=(-2,))
    expected = solve(real, np.r_[data.real, data.imag], 0.1, [term], settings=TIGHT)
    np.testing.assert_allclose(result.mean, [1, 1j] @ expected.mean.reshape(2, 6), atol=1e-6)
    np.testing.assert_allclose(
        result.variance(), expected.variance().reshape(2, 6).sum(0), rtol=1e-5
    )
    assert result.criterion() == pytest.approx(expected.criterion())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (vb.Term(vb.Laplace(0)), "scale must be positive"),
        (vb.Term(vb.StudentT(1, -2)), "degrees of freedom"),
        (vb.Term(vb.Laplace(np.ones(5))), "do not fit"),
        (vb.Term(vb.Laplace(np.arange(1, 13)), group_axes=(-1,)), "do not fit"),
        (vb.Term(vb.Laplace(), np.eye(5)), "takes shape"),
        (vb.Term(vb.Laplace(), group_axes=(2,)), "axes"),
        (vb.Term(vb.Logistic(labels=np.arange(12) % 2)), "−1 or \\+1"),
        (vb.Term(vb.Logistic(), learn_axes=(-1,)), "cannot be learned"),
    ],
)
def test_a_wrong_term_is_refused(problem, term, message):
    with pytest.raises(UsageError, match=message):
        solve(*problem, [term])


def test_wrong_data_are_refused(problem):
    matrix, data, noise = problem
    with pytest.raises(DataError):
        solve(matrix, data * np.nan, noise, models()["laplace"])
    with pytest.raises(UsageError, match="MAP"):
        solve(*problem, models()["laplace"], learn_noise=True, settings=vb.MAP)


def test_an_unconstrained_direction_is_reported():
    with pytest.raises(SolverError, match="unconstrained"):
        solve([[1.0, 0.0]], [1.0], 1, [vb.Term(vb.Laplace(), [[1.0, 0.0]])])


def test_the_example_in_the_docstring():
    assert doctest.testmod(vb) == (0, 6)
