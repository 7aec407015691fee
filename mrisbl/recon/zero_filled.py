"""The inverse Fourier transform, with zeros for what was not measured."""

import numpy as np

from mrisbl.linalg.arrays import spatial_axes
from mrisbl.linalg.coils import CoilMaps
from mrisbl.linalg.fft import to_image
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
    flat = kspace.reshape(*kspace.shape[:2], -1)
    principal = principal_coil((flat @ flat.conj().mT).sum(0))
    images = []
    for coil_images in (to_image(samples, axes) for samples in kspace):
        phase = np.exp(1j * np.angle(np.tensordot(principal.conj(), coil_images, 1)))
        images.append(peak * np.linalg.norm(coil_images, axis=0) * phase)
    return np.stack(images)


def principal_coil(gram: np.ndarray) -> np.ndarray:
    """The mixture of coils with the most energy, which the image's phase is referred to."""
    mixture = np.linalg.eigh(gram)[1][:, -1]
    return mixture * np.exp(-1j * np.angle(mixture[np.argmax(abs(mixture))]))
