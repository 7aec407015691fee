import numpy as np
import pytest
import scipy.sparse
from scipy import integrate, special, stats
from sklearn.linear_model import LogisticRegression

from mrisbl import vb
from mrisbl.errors import DataError, UsageError
from mrisbl.inference.active import information_gain, new_precision
from mrisbl.inference.classification import predictive_probability, with_intercept


@pytest.fixture
def cases(rng):
    features = rng.standard_normal((200, 5)) * (rng.random((200, 5)) < 0.7)
    return features, rng.random(200) < special.expit(features @ [2, -1, 0, 0, 1] + 0.5)


@pytest.mark.parametrize(("mean", "deviation"), [(0.7, 1e-3), (-3, 1), (5, 0.3), (4, 10), (-2, 2)])
def test_predictive_probabilities_against_quadrature(mean, deviation):
    def integrand(noise):
        return special.expit(mean + deviation * noise) * stats.norm.pdf(noise)

    expected = integrate.quad(integrand, -9, 9)[0]
    assert predictive_probability(mean, deviation**2) == pytest.approx(expected, abs=3e-4)


def test_the_map_classifier_is_scikit_learn_s(cases):
    features, labels = cases
    settings = vb.Settings(variances="none", tolerance=1e-8)
    classifier = vb.fit_classifier(*cases, prior=vb.Gaussian(2), settings=settings)
    peer = LogisticRegression(C=4, fit_intercept=False, tol=1e-10)
    peer.fit(with_intercept(features), labels)
    np.testing.assert_allclose(classifier.mean, peer.coef_[0], atol=1e-5)
    np.testing.assert_array_equal(
        classifier.predict(features) > 0, peer.predict(with_intercept(features))
    )


@pytest.mark.parametrize(
    ("prior", "peer"), [(vb.Gaussian(), stats.norm), (vb.Laplace(), stats.laplace)]
)
def test_against_importance_sampling(cases, rng, prior, peer):
    features, labels = cases
    classifier = vb.fit_classifier(features, labels, prior=prior)
    proposal = stats.multivariate_t(classifier.mean, np.diag(2 * classifier.variance), 8, seed=rng)
    draws = proposal.rvs(10_000)
    scores = draws @ with_intercept(features).T
    log_joint = special.log_expit(np.where(labels, scores, -scores)).sum(1)
    weights = special.softmax(log_joint + peer.logpdf(draws).sum(1) - proposal.logpdf(draws))
    mean = weights @ draws
    variance = weights @ (draws - mean) ** 2
    assert np.all(abs(classifier.mean - mean) < 0.3 * variance**0.5)
    assert np.all((classifier.variance > 0.35 * variance) & (classifier.variance < variance))
    probabilities = weights @ special.expit(scores)
    np.testing.assert_allclose(classifier.probabilities(features), probabilities, atol=0.02)


def test_sparse_features_give_the_same(cases):
    features, labels = cases
    dense = vb.fit_classifier(features, labels, prior=vb.Laplace())
    features = scipy.sparse.coo_matrix(features)
    sparse = vb.fit_classifier(features, np.where(labels, 1, -1), prior=vb.Laplace())
    np.testing.assert_allclose(sparse.probabilities(features), dense.probabilities(cases[0]), 1e-5)


@pytest.mark.parametrize(("mean", "variance"), [(0.01, 1.0), (2.0, 0.1), (-1.0, 30.0)])
def test_information_gain_against_full_fits(mean, variance):
    expected = 0
    for label in (1, -1):
        term = vb.Term(vb.Logistic(labels=label))
        after = vb.solve(np.eye(1), [mean], [term], noise_std=variance**0.5)
        ratio, shift = after.variance()[0] / variance, (after.mean[0] - mean) ** 2 / variance
        entropy = (ratio - 1 - np.log(ratio) + shift) / 2
        expected += predictive_probability(label * mean, variance) * entropy
    found = information_gain(np.array([mean]), np.array([variance]))
    assert found[0] == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("variances", "vectors"), [("exact", 1), ("lanczos", 6), ("draws", 3000)])
def test_rank_one_updates_against_dense_algebra(cases, wrap, variances, vectors):
    features, labels = cases
    rows, signs = with_intercept(features), np.where(labels, 1, -1)
    settings = vb.Settings(variances=variances, vectors=vectors)
    learner = vb.ActiveLearner(wrap(features), settings=settings)
    learner.include(np.arange(25), labels[:25])
    posterior = learner.classifier.posterior
    precision, rhs = posterior.precision(np.eye(6)[:, None])[:, 0], posterior.rhs[0]
    for _ in range(4):
        case = learner.choose()
        learner.include(case, labels[case])
        row = signs[case] * rows[case]
        column = np.linalg.solve(precision, row)
        precision = precision + new_precision(column @ rhs, column @ row) * np.outer(row, row)
        rhs = rhs + row / 2
    assert learner.classifier.posterior is posterior
    covariance, tolerance = np.linalg.inv(precision), 0.1 if variances == "draws" else 1e-3
    np.testing.assert_allclose(learner.classifier.mean, covariance @ rhs, atol=1e-4)
    np.testing.assert_allclose(learner.classifier.variance, covariance.diagonal(), tolerance)
    gains = information_gain(*learner.classifier.scores(rows))
    np.testing.assert_allclose(
        learner.scores()[learner.labels == 0], gains[learner.labels == 0], 1e-2
    )


@pytest.mark.parametrize("strategy", ["information", "uncertainty", "random"])
def test_labelling_everything_ends_near_the_full_fit(cases, strategy):
    features, labels = cases[0][:40], cases[1][:40]
    learner = vb.ActiveLearner(features, prior=vb.Laplace(), strategy=strategy)
    for _ in labels:
        case = learner.choose()
        learner.include(case, labels[case])
    full = vb.fit_classifier(features, labels, prior=vb.Laplace())
    np.testing.assert_allclose(
        learner.classifier.probabilities(features), full.probabilities(features), atol=0.05
    )
    with pytest.raises(UsageError, match="every case"):
        learner.choose()
    with pytest.raises(UsageError, match="one label only"):
        learner.include(0, 1)


def test_wrong_input_is_refused(cases):
    features, labels = cases
    for wrong in [(features, labels + 1), (features, labels[1:]), (features * np.nan, labels)]:
        with pytest.raises(DataError):
            vb.fit_classifier(*wrong)
    with pytest.raises(DataError, match="expected 5 features"):
        vb.fit_classifier(*cases).predict(features[:, 1:])
