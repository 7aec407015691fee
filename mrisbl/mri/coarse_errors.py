"""Real images hold more coarse structure than a prior on 3×3 patches expects.

So where the data say nothing of low frequencies, the mean misses by more than the posterior's
draws do. At other unmeasured frequencies it misses by a little less.
"""

import numpy as np

from mrisbl.linalg.arrays import Array, spatial_axes, to_device, to_host
from mrisbl.linalg.fft import filtered
from mrisbl.linalg.stencil import smooth
from mrisbl.mri.encoding import Encoding

# True error variance over the draws'. Deep in a gap, the draws of several coils are smaller still.
USUAL, COARSEST, COARSEST_WITH_COILS = 0.8, 3.5, 10.0
SCALE = 0.15  # cycles for each pixel, over which the coarsest gives way to the usual
COIL_REACH = 3  # samples around a measured one that several coils tell of


def with_coarse_errors(draws: Array, encoding: Encoding) -> Array:
    """Of (draw, contrast, ..., *grid) draws. Measured frequencies stay as they are."""
    axes, n_coils = spatial_axes(len(encoding.grid)), encoding.output_shape[1]
    measured = np.stack([to_host(sampling.density) for sampling in encoding.samplings]).clip(max=1)
    reach = np.arange(-COIL_REACH, COIL_REACH + 1)
    nearby = smooth(measured, reach, np.full(len(reach), 1 / len(reach)), len(axes))
    unreached = (1 - n_coils * nearby).clip(0) if n_coils > 1 else 1
    squares = sum(k**2 for k in np.ix_(*map(np.fft.fftfreq, encoding.grid)))
    excess = (COARSEST_WITH_COILS if n_coils > 1 else COARSEST) - USUAL
    ratios = USUAL + excess * np.exp(-squares / SCALE**2) * unreached
    gains = np.sqrt(measured + (1 - measured) * ratios, dtype=np.float32)
    for_each_set = np.expand_dims(gains, tuple(range(1, draws.ndim - gains.ndim)))
    return filtered(draws, to_device(for_each_set, draws), axes)
