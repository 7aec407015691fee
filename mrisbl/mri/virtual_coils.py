"""Virtual coils, as (virtual coil, coil) weights: whitening and compression."""

from collections.abc import Iterable

import numpy as np

from mrisbl.linalg.arrays import Array, namespace, to_host

# Of the samples' information. On real scans the error grows by a quarter to a half of this share.
DROPPED_INFORMATION = 0.03
FEWEST_COILS = 4
SILENT = 1e-7  # variance, relative to the largest, of a coil that is dead or a copy of others


def gram(samples: Array) -> np.ndarray:
    """Of (coil, ...) samples."""
    xp = namespace(samples)
    flat = xp.astype(xp.reshape(samples, (samples.shape[0], -1)), xp.complex128)
    return to_host(flat @ xp.conj(flat).T)


def principal_coil(coil_gram: np.ndarray) -> np.ndarray:
    """The virtual coil with the most energy, which the image's phase is referred to."""
    weights = np.linalg.eigh(coil_gram)[1][:, -1]
    return (weights * np.exp(-1j * np.angle(weights[abs(weights).argmax()]))).astype(np.complex64)


def phase_reference(contrasts: Iterable[Array]) -> np.ndarray:
    """The principal coil of each contrast's (coil, ...) samples, all counting alike."""
    return principal_coil(np.sum([g / (g.trace() or 1) for g in map(gram, contrasts)], axis=0))


def whitening(covariances: np.ndarray | None, coil_gram: np.ndarray) -> np.ndarray:
    """Virtual coils, made of the live ones, whose noise is white, as far as that is known."""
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


def compression(power_over_noise: np.ndarray, n_samples: int) -> np.ndarray:
    """Orthonormal virtual coils that keep nearly all that stands above the noise.

    The matrix is the samples' covariance among whitened coils, in units of the noise variance.
    They are dropped, weakest first, until a share of Σ log(1 + SNR) is lost. So a weak one counts
    for far more than its energy: it is the weak ones that tell aliased pixels apart.
    """
    powers, directions = np.linalg.eigh(power_over_noise)
    by_chance = (1 + (len(powers) / n_samples) ** 0.5) ** 2  # the most that noise alone reaches
    dropped = np.cumsum(np.log(np.maximum(powers / by_chance, 1)))
    kept = max(int(np.sum(dropped > DROPPED_INFORMATION * dropped[-1])), FEWEST_COILS)
    rows = np.eye(len(powers)) if kept >= len(powers) else directions[:, -kept:].conj().T
    return rows.astype(np.complex64)
