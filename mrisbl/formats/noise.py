"""The coils' noise covariance, from noise samples or as the user stored it."""

from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, concerning
from mrisbl.formats.arrays import RAW_FORMATS, detect, open_array, split_name
from mrisbl.formats.axes import shape_text
from mrisbl.formats.containers.stored import Origin, Stored


def read_noise_covariance(path: Origin, n_coils: int) -> np.ndarray:
    """E[n nᴴ] of one k-space sample, (coil, coil), from a file of samples or of that matrix."""
    if isinstance(path, Path) and detect(split_name(path)[0]) in RAW_FORMATS:
        raise DataError(f"{path}: a raw file's noise depends on its dwell time; use --noise-scan")
    stored = open_array(path, usual_name="noise", suits=lambda stored: n_coils in stored.shape)
    with concerning(path):
        values = stored.read().astype(np.complex128)
        if not np.isfinite(values).all():
            raise DataError("the noise holds NaN or infinity; remove those samples")
        if values.size == n_coils**2 and set(values.shape) <= {1, n_coils}:
            return _checked(values.reshape(n_coils, n_coils))
        if not stored.is_complex:
            raise DataError("noise samples must be complex, like the k-space")
        samples = np.moveaxis(values, _coil_axis(stored, n_coils), 0) if n_coils > 1 else values
        samples = samples.reshape(n_coils, -1)
        return sample_covariance(samples[:, samples.any(0)])


def sample_covariance(samples: np.ndarray) -> np.ndarray:
    """Of (coil, sample) noise, whose mean is zero."""
    n_coils, n_samples = samples.shape
    if n_samples <= n_coils:
        raise DataError(f"{n_samples} noise samples are too few for {n_coils} coils")
    samples = samples.astype(np.complex128)
    return samples @ samples.conj().T / n_samples


def _coil_axis(stored: Stored, n_coils: int) -> int:
    fitting = [number for number, size in enumerate(stored.shape) if size == n_coils]
    if stored.axes and "coil" in stored.axes and stored.axes.index("coil") in fitting:
        return stored.axes.index("coil")
    if len(fitting) != 1:
        raise DataError(
            f"noise of shape {shape_text(stored.shape)} needs exactly one axis of {n_coils} coils;"
            " save it as (coil, sample), or save its (coil, coil) covariance"
        )
    return fitting[0]


def _checked(covariance: np.ndarray) -> np.ndarray:
    tolerance = 1e-4 * np.abs(covariance).max()
    is_hermitian = np.abs(covariance - covariance.conj().T).max() < tolerance
    if not is_hermitian or np.linalg.eigvalsh(covariance).min() < -tolerance:
        raise DataError("a noise covariance must be Hermitian and positive; this matrix is not")
    return (covariance + covariance.conj().T) / 2
