"""First estimates of the noise level, before any image exists."""

import math

import numpy as np

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import Array, namespace, squared_magnitude, to_device, to_host
from mrisbl.linalg.fft import ifft
from mrisbl.linalg.stencil import blur
from mrisbl.mri.sampling import Sampling

QUIET_PERCENTILE = 10
POOLING_WIDTH = 0.02  # of the field of view
STRIP_LINES = (8, 32)  # the fewest and most central lines that show the noise in air
MIDDLE_BAND = (0.08, 0.28)  # cycles per pixel along the readout
AIR, LEAST_AIR = 0.02, 0.1  # share of the mean power under which a pixel is air; share of pixels
UNEVEN = 8.0  # ratio of the quartiles: 4.8 for one coil's noise, and more for the object's ringing
DIM_TISSUE = 15.0  # air has less than this many times the power at low frequencies as at middling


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


def air_noise_variance(samples: Array, sampling: Sampling) -> float:
    """The noise at middling frequencies, measured in air; 0 if the data do not show it.

    A scanner's filter on k-space dims the noise of the highest frequencies, but hardly this.
    It comes from the gapless central lines of a plane, which have no aliasing.
    """
    if len(sampling.input_shape) != 2 or not sampling.is_cartesian:
        return 0.0
    (ky, kx), width = sampling.frequencies, sampling.input_shape[1]
    needed = np.abs(kx) <= MIDDLE_BAND[1] * width
    lines, counts = np.unique(ky[needed], return_counts=True)
    whole, half = set(lines[counts >= 2 * int(MIDDLE_BAND[1] * width)]), 0
    while {half, -half - 1} <= whole and 2 * half < STRIP_LINES[1]:
        half += 1
    if 2 * half < STRIP_LINES[0]:
        return 0.0
    chosen = needed & (-half <= ky) & (ky < half)
    strip = np.zeros((samples.shape[0], 2 * half, width), np.complex64)
    strip[:, ky[chosen] + half, kx[chosen]] = to_host(samples)[:, chosen]

    def power(low: float, high: float) -> np.ndarray:
        """Of each pixel, through a smooth window that keeps the variance of white noise."""
        position = ((abs(np.fft.fftfreq(width)) - low) / (high - low)).clip(0, 1)
        window = np.outer(np.hanning(2 * half + 2)[1:-1], np.sin(np.pi * position) ** 2)
        window = (window / np.sqrt(np.mean(window**2))).astype(np.float32)
        return np.mean(abs(ifft(strip * window, (-2, -1))) ** 2, axis=0)

    coarse = power(-MIDDLE_BAND[0], MIDDLE_BAND[0])
    is_air = coarse < AIR * coarse.mean()
    if is_air.mean() < LEAST_AIR:
        return 0.0
    low, level, high = np.percentile(power(*MIDDLE_BAND)[is_air], [25, 50, 75])
    is_noise = high < UNEVEN * low and np.median(coarse[is_air]) < DIM_TISSUE * level
    return float(level) if is_noise else 0.0
