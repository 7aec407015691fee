"""From raw samples to a likelihood: scaling, whitening, compression and coil maps."""

from dataclasses import dataclass

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.linalg.coils import CoilMaps, CoilMapSets
from mrisbl.linalg.fourier import MaskedFourier
from mrisbl.recon.encoding import Encoding
from mrisbl.recon.espirit import estimate_maps
from mrisbl.recon.likelihood import CoilLikelihood
from mrisbl.recon.noise import rough_noise_variance
from mrisbl.scan import Measurement

# Of data with unit power in each pixel. Single precision cannot solve for less noise.
LEAST_VARIANCE = 1e-8
# A rough estimate errs high, and learning raises a noise level faster than it lowers one.
STARTING_SHARE = 0.5
# A mixture of coils is dropped if its signal has less than this share of its noise's energy.
LEAST_SIGNAL = 0.1
FEWEST_COILS = 4
SILENT = 1e-7  # variance, relative to the largest, of a coil that is dead or a copy of others


@dataclass(frozen=True)
class Noise:
    """What is known of the noise beforehand."""

    covariance: np.ndarray  # (contrast, coil, coil), E[n nᴴ] of one sample
    exact: bool  # or else a lower limit, which errors of the model may add to
    source: str

    @classmethod
    def given(cls, noise: float | np.ndarray, n_contrasts: int, n_coils: int) -> "Noise":
        """From a standard deviation, one for each contrast, or a covariance among the coils."""
        values = np.asarray(noise)
        if values.ndim < 2:
            if values.size not in (1, n_contrasts) or not np.all(
                np.isfinite(values) & (values > 0)
            ):
                raise UsageError("the noise level must be above 0, once or for each contrast")
            values = values.astype(float).reshape(-1, 1, 1) ** 2 * np.eye(n_coils)
        elif values.shape not in ((n_coils, n_coils), (n_contrasts, n_coils, n_coils)):
            raise UsageError(f"the noise covariance must be {n_coils} by {n_coils}")
        return cls(np.broadcast_to(values, (n_contrasts, n_coils, n_coils)), True, "given")


@dataclass(frozen=True)
class Problem:
    """A measurement in the solver's units."""

    likelihood: CoilLikelihood
    scales: np.ndarray  # (contrast,): multiplying by these restores the input's units
    maps: np.ndarray  # (set, coil, *grid), for the input's coils


def calibrate(measurement: Measurement, noise: Noise | None, most_sets: int) -> Problem:
    """Every contrast must have samples."""
    like = np.zeros(0, np.complex64)
    samplings = [MaskedFourier(counts, like) for counts in measurement.counts]
    samples = [s.measured(k) for s, k in zip(samplings, measurement.kspace, strict=True)]
    n_pixels = measurement.counts[0].size
    scales = np.array([_norm(values) for values in samples]) / np.sqrt(n_pixels)
    samples = [_divided(values, scale) for values, scale in zip(samples, scales, strict=True)]

    covariances = noise.covariance / scales[:, None, None] ** 2 if noise else None
    mixing = _whitening(covariances, samples)
    samples = [mixing @ values for values in samples]
    if covariances is None:
        variances = np.array(list(map(rough_noise_variance, samples, samplings)))
    else:
        variances = np.trace(mixing @ covariances @ mixing.conj().T, 0, 1, 2).real / len(mixing)
    variances = np.maximum(variances, LEAST_VARIANCE).astype(np.float32)
    compression = _compression(samples, variances)
    colouring = np.linalg.pinv(mixing) @ compression.conj().T
    mixing = compression @ mixing

    if measurement.maps is not None:
        maps = measurement.maps[None].astype(np.complex64)
        mixed_maps = np.tensordot(mixing, maps[0], 1)[None]
    else:
        mixed_maps = _estimated_maps(measurement, scales, mixing, variances, most_sets)
        # Unit norm in the input's coils makes the image their root sum of squares.
        maps = np.stack([np.tensordot(colouring, one, 1) for one in mixed_maps])
        gain = 1 / np.maximum(np.linalg.norm(maps, axis=1, keepdims=True), 1e-20)
        gain *= np.linalg.norm(mixed_maps, axis=1, keepdims=True)
        maps, mixed_maps = maps * gain, mixed_maps * gain
    sets = [CoilMaps(one) for one in mixed_maps]
    encoding = Encoding(sets[0] if len(sets) == 1 else CoilMapSets(sets), samplings)
    likelihood = CoilLikelihood(
        operator=encoding,
        data=encoding.stack([compression @ values for values in samples]),
        noise_variance=variances if noise else STARTING_SHARE * variances,
        learn_noise=not (noise and noise.exact),
        least_variance=variances if noise else np.full_like(variances, LEAST_VARIANCE),
        colouring=colouring,
    )
    return Problem(likelihood, scales, maps)


def _norm(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.astype(np.complex128)))


def _divided(values: np.ndarray, scale: float) -> np.ndarray:
    return (values / np.float64(scale)).astype(np.complex64)


def _whitening(covariances: np.ndarray | None, samples: list[np.ndarray]) -> np.ndarray:
    """Mixtures of the coils, (mixture, coil), with white noise as far as that is known."""
    if covariances is None:
        powers, directions = np.linalg.eigh(sum(_gram(values) for values in samples))
        alive = powers > SILENT**2 * powers[-1]
        if alive.all():
            return np.eye(len(powers), dtype=np.complex64)
        return directions[:, alive].conj().T.astype(np.complex64)
    pooled = sum(covariance / np.trace(covariance).real for covariance in covariances)
    variances, directions = np.linalg.eigh(pooled)
    alive = variances > SILENT * variances[-1]
    relative = variances[alive] / variances[alive].mean()
    return (directions[:, alive] / np.sqrt(relative)).conj().T.astype(np.complex64)


def _gram(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.complex128)
    return values @ values.conj().T


def _compression(samples: list[np.ndarray], variances: np.ndarray) -> np.ndarray:
    """Orthonormal mixtures, (mixture, coil), that keep all that stands above the noise."""
    n_coils = len(samples[0])
    gram = sum(
        _gram(values) / variance for values, variance in zip(samples, variances, strict=True)
    )
    powers, directions = np.linalg.eigh(gram / sum(values.shape[1] for values in samples))
    kept = max(int(np.sum(powers > 1 + LEAST_SIGNAL)), FEWEST_COILS)
    if kept >= n_coils:
        return np.eye(n_coils, dtype=np.complex64)
    return directions[:, -kept:].conj().T.astype(np.complex64)


def _estimated_maps(
    measurement: Measurement,
    scales: np.ndarray,
    mixing: np.ndarray,
    variances: np.ndarray,
    most_sets: int,
) -> np.ndarray:
    grid = measurement.counts.shape[1:]
    if len(mixing) == 1:
        return np.ones((1, 1, *grid), np.complex64)
    kspace, mask = measurement.kspace, measurement.mask
    noise_std = float(np.sqrt(variances.mean()))
    if measurement.calibration is not None:
        kspace = measurement.calibration[None]
        mask, scales = (kspace != 0).any(1), np.array([_norm(kspace) / np.sqrt(np.prod(grid))])
        if not mask.any():
            raise DataError("the calibration scan is empty; give coil maps with --maps")
    mixed = [np.tensordot(mixing, _divided(k, s), 1) for k, s in zip(kspace, scales, strict=True)]
    return estimate_maps(np.stack(mixed), mask, noise_std, most_sets)
