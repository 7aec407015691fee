"""The inverse Fourier transform, with zeros for what was not measured."""

import numpy as np

from mrisbl.linalg.arrays import spatial_axes
from mrisbl.linalg.coils import CoilMaps
from mrisbl.linalg.fft import to_image
from mrisbl.recon.mixing import gram, principal_coil
from mrisbl.scan import Measurement


def zero_filled(measurement: Measurement) -> np.ndarray:
    """(contrast, *grid): combined with the given maps, else the root sum of squares."""
    axes = spatial_axes(measurement.counts.ndim - 1)
    peak = max(float(abs(measurement.kspace).max()), 1e-37)
    kspace = measurement.kspace / np.float32(peak)
    if measurement.maps is not None:
        coils = CoilMaps(measurement.maps)
        weights = peak / np.where(coils.energy > 0, coils.energy, np.inf)
        return coils.adjoint(to_image(kspace, axes)) * weights
    principal = measurement.phase_reference
    if principal is None:
        grams = np.array([gram(samples) for samples in kspace])
        energies = np.trace(grams, 0, 1, 2).real
        principal = principal_coil(np.tensordot(1 / np.where(energies, energies, 1), grams, 1))
    images = []
    for coil_images in (to_image(samples, axes) for samples in kspace):
        phase = np.exp(1j * np.angle(np.tensordot(principal.conj(), coil_images, 1)))
        images.append(peak * np.linalg.norm(coil_images, axis=0) * phase)
    return np.stack(images)
