"""A first estimate of the noise level, before any image exists."""

import math

import numpy as np

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import Array, namespace, squared_magnitude, to_device, to_host
from mrisbl.linalg.stencil import blur
from mrisbl.mri.sampling import Sampling

QUIET_PERCENTILE = 10
POOLING_WIDTH = 0.02  # of the field of view


def rough_noise_variance(samples: Array, sampling: Sampling) -> float:
    """The energy of the highest measured frequencies in the image's quietest parts.

    `samples` is (coil, sample). Aliased detail adds to the result, so it errs on the high side.
    """
    grid = sampling.input_shape
    emphasis = ((sampling.frequencies.T / grid) ** 2).sum(1) ** 2 + 1e-12
    emphasis /= np.sqrt(np.sum(emphasis**2) / math.prod(grid))
    detail = sampling.adjoint(
        samples * to_device((emphasis / sampling.roots).astype(np.float32), samples)
    )
    energy = fields.coarsen(namespace(detail).mean(squared_magnitude(detail), axis=0), len(grid))
    width = max(POOLING_WIDTH * max(energy.shape), 0.8)
    return float(np.percentile(to_host(blur(energy, width, len(grid))), QUIET_PERCENTILE))
