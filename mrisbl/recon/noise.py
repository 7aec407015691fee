"""A first estimate of the noise level, before any image exists."""

import math

import numpy as np

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import squared_magnitude
from mrisbl.linalg.sampling import Sampling
from mrisbl.linalg.stencil import blur

QUIET_PERCENTILE = 10
POOLING_WIDTH = 0.02  # of the field of view


def rough_noise_variance(samples: np.ndarray, sampling: Sampling) -> float:
    """The energy of the highest measured frequencies in the image's quietest parts.

    `samples` is (coil, sample). Aliased detail adds to the result, so it errs on the high side.
    """
    grid = sampling.input_shape
    emphasis = ((sampling.frequencies.T / grid) ** 2).sum(1) ** 2 + 1e-12
    emphasis /= np.sqrt(np.sum(emphasis**2) / math.prod(grid))
    detail = sampling.adjoint(samples * (emphasis / sampling.roots).astype(np.float32))
    energy = fields.coarsen(squared_magnitude(detail).mean(0), len(grid))
    width = max(POOLING_WIDTH * max(energy.shape), 0.8)
    return float(np.percentile(blur(energy, width, len(grid)), QUIET_PERCENTILE))
