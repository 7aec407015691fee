"""Choose which case to label next."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from mrisbl.errors import UsageError
from mrisbl.inference.classification import (
    UNIT_GAUSSIAN,
    Classifier,
    Features,
    as_signs,
    fit_rows,
    predictive_probability,
    unit_noise,
    with_intercept,
)
from mrisbl.inference.potentials import Logistic, Potential
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.inference.variational import DEFAULT, Settings

STRATEGIES = ("information", "uncertainty", "random")
REFIT_GROWTH = 1.2  # all bounds are refitted once the labels have grown by this factor
BOUND_STEPS = 50
BOUND_TOLERANCE = 1e-3


def new_precision(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """That of the best bound for one more label of +1, on a score with these moments."""
    logistic, tilted = Logistic(), mean + variance / 2
    precision = logistic.weight(np.sqrt(mean**2 + variance + 1e-12), 1)
    for _ in range(BOUND_STEPS):
        shrink = 1 / (1 + precision * variance)
        length = np.sqrt((tilted * shrink) ** 2 + variance * shrink + 1e-12)
        previous, precision = precision, logistic.weight(length, 1)
        if np.all(abs(precision - previous) <= BOUND_TOLERANCE * precision):
            break
    return precision


def information_gain(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The relative entropy of the next posterior to this one, averaged over the two labels."""
    signed = np.stack([mean, -mean])
    precision = new_precision(signed, variance)
    gain = precision * variance
    shift = variance * ((0.5 - precision * signed) / (1 + gain)) ** 2
    entropy = (np.log1p(gain) - gain / (1 + gain) + shift) / 2
    positive = predictive_probability(mean, variance)
    return positive * entropy[0] + (1 - positive) * entropy[1]


class ActiveLearner:
    """Ask `choose` for a case of the `pool`, and give its label to `include`.

    Args:
        pool: (case, feature), a real array or a SciPy sparse matrix.
        prior: As for `fit_classifier`.
        strategy: "information" (the largest expected gain), "uncertainty" (the probability
            nearest one half) or "random".
        settings: Of the double loop, which must estimate variances.

    Attributes:
        classifier: It always reflects every label so far.
        labels: (case,), ±1, and 0 for a case that has none yet.
    """

    def __init__(
        self,
        pool: Features,
        *,
        prior: Potential = UNIT_GAUSSIAN,
        strategy: str = "information",
        settings: Settings = DEFAULT,
    ) -> None:
        if strategy not in STRATEGIES:
            raise UsageError(f"strategy must be one of {', '.join(STRATEGIES)}")
        if settings.variances == "none":
            raise UsageError("active learning needs variances; leave them at auto")
        self._rows, self._prior, self._strategy = with_intercept(pool), prior, strategy
        self._settings, self._rng = settings, np.random.default_rng(settings.seed)
        self.labels = np.zeros(self._rows.shape[0])
        self._refit(None)

    def scores(self) -> np.ndarray:
        """How much each case is wanted: in nats for "information", and −∞ once labelled."""
        if self._strategy == "random":
            scores = self._rng.random(self.labels.size)
        else:
            # Single precision is ample for a ranking, and more than twice as fast.
            mean = (self._rows @ self.classifier.mean).astype(np.float32)
            variance = self._variances.clip(0).astype(np.float32)
            if self._strategy == "information":
                scores = information_gain(mean, variance)
            else:
                scores = -abs(predictive_probability(mean, variance) - 0.5)
        return np.where(self.labels == 0, scores, -np.inf)

    def choose(self) -> int:
        """The row of the pool with the highest score."""
        if self.labels.all():
            raise UsageError("every case of the pool has a label")
        return int(np.argmax(self.scores()))

    def include(self, cases: int | np.ndarray, labels: object) -> None:
        """Take the label of one row of the pool, or of several: ±1, 0 and 1, or booleans."""
        cases = np.ravel(cases)
        signs = as_signs(labels, cases.size)
        if self.labels[cases].any() or np.unique(cases % self.labels.size).size < cases.size:
            raise UsageError("a case can have one label only")
        self.labels[cases] = signs
        if np.count_nonzero(self.labels) > REFIT_GROWTH * self._fitted:
            self._refit(self.classifier)
        else:
            for case in cases:
                self._update(case)

    def _refit(self, start: Classifier | None) -> None:
        known = np.flatnonzero(self.labels)
        self.classifier = fit_rows(
            self._rows[known], self.labels[known], self._prior, self._settings, start
        )
        self._variances = self.classifier.scores(self._rows)[1]
        self._fitted = known.size
        self._recent: dict[int, float] = {}  # precisions of the cases included since

    def _update(self, case: int) -> None:
        """Add one bound and leave the others: a rank-one change of mean, spread and variances."""
        row, sign = self._rows[case : case + 1], self.labels[case]
        row = (row.toarray() if scipy.sparse.issparse(row) else row)[0]
        mean, vectors = self.classifier.mean, self.classifier.spread.vectors[:, 0]
        loadings = vectors @ row
        estimated = loadings @ vectors / len(vectors)
        column = estimated if self._settings.is_exact(mean) else self._solve(row)
        score, variance = row @ mean, row @ column
        precision = float(new_precision(sign * score, variance))
        growth = 1 + precision * variance
        mean = mean + column * (sign / 2 - precision * score) / growth
        # Shrinking the vectors themselves keeps estimated variances from turning negative.
        shrunk = column * precision / (growth + np.sqrt(growth))
        vectors = vectors - np.outer(loadings, shrunk)
        change = self._rows @ shrunk
        self._variances += change * (change * (row @ estimated) - 2 * (self._rows @ estimated))
        self.classifier = replace(
            self.classifier, mean=mean, spread=PosteriorSamples(vectors[:, None])
        )
        self._recent[case] = precision

    def _solve(self, row: np.ndarray) -> np.ndarray:
        """The present covariance times `row`."""
        posterior = self.classifier.posterior
        if self._recent:
            weights = scipy.sparse.diags_array(np.sqrt(list(self._recent.values())))
            recent = unit_noise(weights @ self._rows[list(self._recent)])
            posterior = replace(posterior, likelihood=recent)
        return posterior.solve(row[None, None], self._settings.limits).value[0, 0]
