"""Mixtures of the coils, (mixture, coil): whitening and compression."""

import numpy as np

# A mixture is dropped if its signal has less than this share of its noise's energy.
LEAST_SIGNAL = 0.1
FEWEST_COILS = 4
SILENT = 1e-7  # variance, relative to the largest, of a coil that is dead or a copy of others


def gram(samples: np.ndarray) -> np.ndarray:
    """Of (coil, ...) samples."""
    flat = samples.reshape(len(samples), -1).astype(np.complex128)
    return flat @ flat.conj().T


def principal_coil(coil_gram: np.ndarray) -> np.ndarray:
    """The mixture with the most energy, which the image's phase is referred to."""
    mixture = np.linalg.eigh(coil_gram)[1][:, -1]
    return (mixture * np.exp(-1j * np.angle(mixture[abs(mixture).argmax()]))).astype(np.complex64)


def whitening(covariances: np.ndarray | None, coil_gram: np.ndarray) -> np.ndarray:
    """Mixtures of the live coils whose noise is white, as far as that is known."""
    if covariances is None:
        powers, directions = np.linalg.eigh(coil_gram)
        alive = powers > SILENT**2 * powers[-1]
        rows = np.eye(len(powers)) if alive.all() else directions[:, alive].conj().T
        return rows.astype(np.complex64)
    pooled = (covariances / np.trace(covariances, 0, 1, 2).real[:, None, None]).sum(0)
    variances, directions = np.linalg.eigh(pooled)
    alive = variances > SILENT * variances[-1]
    relative = variances[alive] / variances[alive].mean()
    return (directions[:, alive] / np.sqrt(relative)).conj().T.astype(np.complex64)


def compression(power_over_noise: np.ndarray) -> np.ndarray:
    """Orthonormal mixtures that keep all that stands above the noise.

    The argument is the samples' covariance among whitened coils, in units of the noise variance.
    """
    powers, directions = np.linalg.eigh(power_over_noise)
    kept = max(int(np.sum(powers > 1 + LEAST_SIGNAL)), FEWEST_COILS)
    rows = np.eye(len(powers)) if kept >= len(powers) else directions[:, -kept:].conj().T
    return rows.astype(np.complex64)
