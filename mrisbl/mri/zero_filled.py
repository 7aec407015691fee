"""The inverse Fourier transform, with zeros for what was not measured."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mrisbl.linalg.arrays import spatial_axes
from mrisbl.linalg.fft import to_image
from mrisbl.mri.coils import CoilMaps
from mrisbl.mri.samplings import samplings_of
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.scan import Measurement


def zero_filled(measurement: Measurement) -> np.ndarray:
    """(contrast, *grid): combined with the given maps, else the root sum of squares."""
    peak = max(float(abs(measurement.kspace).max()), 1e-37)
    kspace = measurement.kspace / np.float32(peak)
    if measurement.maps is not None:
        coils = CoilMaps(measurement.maps)
        weights = peak / np.where(coils.energy > 0, coils.energy, np.inf)
        return np.stack([coils.adjoint(one) for one in _coil_images(measurement, kspace)]) * weights
    principal = measurement.phase_reference
    if principal is None:
        principal = phase_reference(kspace)
    images = []
    for coil_images in _coil_images(measurement, kspace):
        phase = np.exp(1j * np.angle(np.tensordot(principal.conj(), coil_images, 1)))
        images.append(peak * np.linalg.norm(coil_images, axis=0) * phase)
    return np.stack(images)


def _coil_images(measurement: Measurement, kspace: np.ndarray) -> Iterator[np.ndarray]:
    """Of each contrast. `kspace` is the measurement's, rescaled."""
    if measurement.trajectory is None:
        yield from (to_image(samples, spatial_axes(samples.ndim - 1)) for samples in kspace)
        return
    for sampling, samples in zip(
        samplings_of(replace(measurement, kspace=kspace)), kspace, strict=True
    ):
        if samples.any():
            yield sampling.adjoint(sampling.measured(samples) * sampling.compensation)
        else:
            yield np.zeros((len(samples), *sampling.input_shape), np.complex64)
