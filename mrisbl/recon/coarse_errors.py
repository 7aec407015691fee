"""Real images hold more coarse structure than a prior on 3×3 patches expects.

So where low frequencies were not measured, the mean misses by more than the posterior's draws
do, and at the highest frequencies by a little less.
"""

import numpy as np

from mrisbl.linalg.arrays import Array, beside, namespace, spatial_axes
from mrisbl.linalg.fft import filtered
from mrisbl.recon.encoding import Encoding

# True error variance over the draws', at unmeasured frequencies.
COARSEST, FINEST = 3.5, 0.8
SCALE = 0.15  # cycles for each pixel, over which the one gives way to the other


def with_coarse_errors(draws: Array, encoding: Encoding) -> Array:
    """Of (draw, contrast, ..., *grid) draws. Measured frequencies stay as they are."""
    xp, axes = namespace(draws), spatial_axes(len(encoding.grid))
    squares = sum(k**2 for k in np.ix_(*map(np.fft.fftfreq, encoding.grid)))
    ratios = FINEST + (COARSEST - FINEST) * np.exp(-squares / SCALE**2)
    measured = xp.clip(xp.stack([sampling.density for sampling in encoding.samplings]), max=1)
    gains = xp.sqrt(measured + (1 - measured) * beside(ratios, measured, measured.dtype))
    sets = (1,) * (draws.ndim - 1 - gains.ndim)
    return filtered(draws, xp.reshape(gains, (gains.shape[0], *sets, *encoding.grid)), axes)
