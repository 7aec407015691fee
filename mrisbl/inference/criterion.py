"""What variational Bayes minimises, by dense algebra."""

import numpy as np

from mrisbl.inference.double_loop import BoundPosterior
from mrisbl.inference.exact import as_real, precision_matrix
from mrisbl.linalg.arrays import components, inner


def criterion(posterior: BoundPosterior) -> float:
    """−ln of the integral of the likelihood times the bounds: at least −ln p(data), in nats."""
    likelihood = posterior.likelihood
    precision = precision_matrix(posterior)
    rhs = as_real(posterior.rhs[None])[0].astype(np.float64)
    real_samples = components(likelihood.data) * likelihood.sample_counts
    noise = likelihood.noise_precision * inner(likelihood.data, likelihood.data)
    noise = noise + real_samples * np.log(2 * np.pi / likelihood.noise_precision)
    volume = np.linalg.slogdet(precision / (2 * np.pi))[1]
    explained = rhs @ np.linalg.solve(precision, rhs)
    return float(np.sum(noise) + volume - explained) / 2 - posterior.prior.log_height()
