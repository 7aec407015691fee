"""Sparse Bayesian learning for real coefficients that cannot be negative."""

import numpy as np
from scipy.special import erfcx

from mrisbl.inference.priors import sparse_bayesian

# Beyond this many standard deviations below zero the closed form cancels, and a series is better.
TAIL = 60.0


def truncated_second_moment(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """E[x²] for x ~ N(mean, variance) given x > 0."""
    score = mean / np.sqrt(np.where(variance > 0, variance, 1.0))
    hazard = np.sqrt(2 / np.pi) / erfcx(-score / np.sqrt(2))
    closed_form = mean**2 + variance + mean * np.sqrt(variance) * hazard
    small = np.minimum(score, -TAIL) ** -2
    series = 2 * variance * small * (1 - 5 * small + 37 * small**2)
    moment = np.where(score > -TAIL, closed_form, series)
    return np.where(variance > 0, moment, np.maximum(mean, 0) ** 2)


def nonnegative_sparse_bayesian(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """EM's rule with each coefficient's Gaussian cut at zero."""
    return sparse_bayesian(np.zeros_like(mean), truncated_second_moment(mean, variance))
