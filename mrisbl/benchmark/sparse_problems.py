"""The CoFEM paper's problems, and the methods that are compared on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg

from mrisbl import sbl

NOISE_STD = 0.01
PAPER = replace(sbl.PUBLISHED, first_precision=1.0)
KERNELS = {
    "exponential decay": np.exp(-np.arange(100) / 25),
    "Gaussian blur": np.exp(-0.5 * (np.arange(-10, 11) / 2.5) ** 2),
}


@dataclass(frozen=True)
class Problem:
    operator: sbl.Operator
    data: np.ndarray
    truth: np.ndarray

    def error_percent(self, estimate: np.ndarray) -> float:
        return float(100 * np.linalg.norm(estimate - self.truth) / np.linalg.norm(self.truth))

    def matrix(self) -> np.ndarray:
        return self.operator.adjoint(np.eye(len(self.data)))


Maker = Callable[[int, int], Problem]  # from the number of unknowns and a seed
Method = Callable[[Problem], np.ndarray]


def dct_problem(size: int, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    rows = sbl.Undersampling(rng.permutation(size) < size // 4)
    return _measure(rows @ sbl.Dct((size,)), _spikes(size, rng), rng)


def dense_problem(size: int, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    matrix = rng.normal(scale=(size // 4) ** -0.5, size=(size // 4, size))
    return _measure(sbl.Matrix(matrix), _spikes(size, rng), rng)


def spike_train(kernel: np.ndarray, size: int, seed: int) -> Problem:
    """Non-negative spikes, convolved with `kernel`."""
    rng = np.random.default_rng(seed)
    return _measure(sbl.Convolution((size,), kernel), abs(_spikes(size, rng)), rng)


def _spikes(size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(size) * (rng.permutation(size) < size // 16)


def _measure(operator: sbl.Operator, truth: np.ndarray, rng: np.random.Generator) -> Problem:
    noise = NOISE_STD * rng.standard_normal(operator.output_shape)
    return Problem(operator, operator.forward(truth) + noise, truth)


def estimate(settings: sbl.Settings, problem: Problem, nonnegative: bool = False) -> np.ndarray:
    operator, data = problem.operator, problem.data
    result = sbl.solve(
        operator, data, noise_std=NOISE_STD, nonnegative=nonnegative, settings=settings
    )
    return result.mean


def exact_em_in_data_space(problem: Problem) -> np.ndarray:
    """The iterates of exact EM by Woodbury's identity, which factorises only an N×N matrix."""
    matrix, prior_variance = problem.matrix(), np.ones_like(problem.truth)
    for _ in range(PAPER.iterations):
        scaled = matrix * np.sqrt(prior_variance)
        evidence = scaled @ scaled.T + NOISE_STD**2 * np.eye(len(matrix))
        factor = scipy.linalg.cholesky(evidence, lower=True)
        whiten = partial(scipy.linalg.solve_triangular, factor, lower=True, check_finite=False)
        gain = whiten(scaled)
        mean = np.sqrt(prior_variance) * (whiten(problem.data) @ gain)
        prior_variance = mean**2 + prior_variance * (1 - np.einsum("ij,ij->j", gain, gain))
    return mean


def ard_regression(problem: Problem) -> np.ndarray:
    """With its defaults. It always learns the noise level."""
    from sklearn.linear_model import ARDRegression

    return ARDRegression(fit_intercept=False).fit(problem.matrix(), problem.data).coef_


EXACT_EM, WOODBURY, ARD = "exact EM", "exact EM, N×N form", "ARDRegression"
AS_PUBLISHED, DEFAULT, FAST = "CoFEM, published", "CoFEM, default", "CoFEM, fast"
METHODS: dict[str, Method] = {
    EXACT_EM: partial(estimate, replace(sbl.EXACT, first_precision=PAPER.first_precision)),
    WOODBURY: exact_em_in_data_space,
    ARD: ard_regression,
    AS_PUBLISHED: partial(estimate, PAPER),
    DEFAULT: partial(estimate, sbl.DEFAULT),
    FAST: partial(estimate, sbl.FAST),
}
