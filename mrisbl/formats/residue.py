"""Notice unmeasured samples that a Fourier transform has left not quite zero."""

import numpy as np

from mrisbl.errors import DataError

LEAST_PERCENT, GAP, ROUNDING = 5, 100, 1e-6
MOST_SAMPLES = 1 << 16


def check_no_residue(magnitude: np.ndarray) -> None:
    """Taken as measured zeros, they would give an aliased image with narrow error bars.

    Measured magnitudes vary smoothly down to the noise; residue lies far below, after a gap.
    """
    values = magnitude[magnitude > 0]
    if values.size < 100:
        return
    chosen = values[np.random.default_rng(0).integers(values.size, size=MOST_SAMPLES)]
    percent = np.arange(LEAST_PERCENT, 100)
    levels = np.percentile(chosen, percent, method="nearest")
    is_gap = (levels[:-1] < levels[1:] / GAP) & (levels[:-1] < ROUNDING * values.max())
    if is_gap.any():
        raise DataError(
            f"{percent[is_gap.argmax()]}% of its samples are only rounding errors, as when "
            "zero-filled data were transformed and back; say which were measured with --mask"
        )
