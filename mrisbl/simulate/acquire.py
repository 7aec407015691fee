"""The scanner: coils, the Fourier transform and noise."""

import numpy as np

from mrisbl.linalg.arrays import spatial_axes, standard_normal
from mrisbl.linalg.fft import to_kspace


def acquire(
    images: np.ndarray, maps: np.ndarray, noise_std: float, rng: np.random.Generator
) -> np.ndarray:
    """Fully sampled k-space: the unitary FFT of each coil's image, plus white Gaussian noise.

    Args:
        images: (contrast, *grid), where the grid is (y, x) or (z, y, x).
        maps: (coil, *grid) coil sensitivities.
        noise_std: Of a complex sample, in the images' units: E|n|² = noise_std².
        rng: Draws the noise.

    Returns:
        (contrast, coil, *grid) complex64, centred at `size // 2`.
    """
    kspace = np.empty((len(images), *maps.shape), np.complex64)
    for contrast, coil in np.ndindex(kspace.shape[:2]):
        samples = kspace[contrast, coil]
        samples[...] = to_kspace(images[contrast] * maps[coil], spatial_axes(samples.ndim))
        samples += noise_std / 2**0.5 * standard_normal(rng, samples.shape, samples)
    return kspace
