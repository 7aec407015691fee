"""From raw samples to a likelihood: scaling, whitening, compression and coil maps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.linalg.arrays import Array, namespace, to_device, to_host
from mrisbl.linalg.devices import HOST
from mrisbl.mri.coil_maps import estimated_maps, standardised
from mrisbl.mri.coils import CoilMaps, CoilMapSets
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.espirit import ONE_SET, SECOND_OPINION, Recipe
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.line_encoding import with_narrow_columns
from mrisbl.mri.noise import air_noise_variance, rough_noise_variance
from mrisbl.mri.patches import along
from mrisbl.mri.sampling import Sampling
from mrisbl.mri.samplings import samplings_of
from mrisbl.mri.virtual_coils import compression, gram, principal_coil, whitening
from mrisbl.scan import Measurement

# Of data with unit power in each pixel. Single precision cannot solve for less noise.
LEAST_VARIANCE = 1e-8
# With no other coils to average over, the quietest pixels are quieter than the noise by chance.
ONE_COIL_BIAS = 1.12
# Variances are squares, and must fit in single precision.
SCALE_RANGE = (1e-15, 1e18)
# k-space was filtered if middling frequencies have this many times the noise variance of the
# highest. A Hann filter gives 100 and more, and leaves them a third of the centre's.
FILTERED, CENTRE_OVER_MIDDLE = 10.0, 3.0
LARGEST_NOISE_RATIO = 5.0  # between a stated noise level and the data's, either way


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
    maps: Array  # (set, coil, *grid), for the input's coils
    calibration_miss: float = 0.0  # relative error of the samples behind the maps, if filled in
    other_maps: Callable[[], Array] | None = None  # a second estimate, if there are two sets
    is_filtered: bool = False  # the scanner has dimmed the outer samples and their noise


def calibrate(
    measurement: Measurement, noise: Noise | None, most_sets: int, like: Array = HOST
) -> Problem:
    """Every contrast must have samples. They and the maps go to the device of `like`."""
    samplings = samplings_of(measurement, like)
    samples = [
        to_device(s.measured(k), like) for s, k in zip(samplings, measurement.kspace, strict=True)
    ]
    grams = np.array([gram(values) for values in samples])
    energies = [_energy(v) @ s.compensation for v, s in zip(samples, samplings, strict=True)]
    scales = np.sqrt(np.array(energies) / math.prod(samplings[0].input_shape))
    if not all(SCALE_RANGE[0] < scale < SCALE_RANGE[1] for scale in scales):
        raise DataError("the data are too large or small for single precision; rescale them")
    grams /= scales[:, None, None] ** 2
    covariances = noise.covariance / scales[:, None, None] ** 2 if noise else None

    white = whitening(covariances, grams.sum(0))
    samples = [
        along(white / np.float32(s), values, 0) for values, s in zip(samples, scales, strict=True)
    ]
    known = None
    if covariances is not None:
        known = np.trace(white @ covariances @ white.conj().T, 0, 1, 2).real / len(white)
    variances, least, is_filtered = _first_noise(measurement, samples, samplings, known, noise)
    n_samples = sum(values.shape[1] for values in samples)
    power = (grams / variances[:, None, None]).sum(0) / n_samples
    kept = compression(white @ power @ white.conj().T, n_samples)
    mixing, colouring = kept @ white, np.linalg.pinv(white) @ kept.conj().T

    def estimate(recipe: Recipe) -> tuple[Array, Array, float]:
        reference, noise_std = measurement.phase_reference, math.sqrt(variances.mean())
        reference = principal_coil(grams.sum(0)) if reference is None else reference
        found, miss = estimated_maps(measurement, 1 / scales, mixing, noise_std, recipe, like)
        return *standardised(found, colouring, reference), miss

    if measurement.maps is not None:
        given = to_device(measurement.maps, like)
        maps, mixed_maps, miss = given[None, ...], along(mixing, given, 0)[None, ...], 0.0
    else:
        may_fold = most_sets > 1 and measurement.trajectory is None  # only a grid folds tissue over
        maps, mixed_maps, miss = estimate(Recipe() if may_fold else ONE_SET)
    other_maps = (lambda: estimate(SECOND_OPINION)[0]) if maps.shape[0] > 1 and not miss else None
    sets = [CoilMaps(one) for one in namespace(like).unstack(mixed_maps)]
    encoding = Encoding(sets[0] if len(sets) == 1 else CoilMapSets(sets), samplings)
    likelihood = CoilLikelihood.of(
        encoding,
        encoding.stack([along(kept, values, 0) for values in samples]),
        noise_variance=to_device(variances, like),
        learn_noise=True,
        is_level_known=bool(noise and noise.exact),
        least_variance=least,
        # The dropped virtual coils count as being as noisy as the kept ones.
        colouring=colouring * math.sqrt(len(white) / len(kept)),
    )
    return Problem(with_narrow_columns(likelihood), scales, maps, miss, other_maps, is_filtered)


def _first_noise(
    measurement: Measurement,
    samples: list[Array],
    samplings: list[Sampling],
    known: np.ndarray | None,
    noise: Noise | None,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each contrast's first noise variance, the least that may be learned, and whether k-space
    was filtered. `known` is the variance that `noise` states, in the samples' units."""
    rough = np.array(list(map(rough_noise_variance, samples, samplings))) + LEAST_VARIANCE
    in_air = np.array(list(map(air_noise_variance, samples, samplings)))
    if noise and known is not None:
        _refuse_too_much_noise(noise, np.sqrt(np.min(known / np.maximum(rough, in_air))))
        variances = np.maximum(known, LEAST_VARIANCE).astype(np.float32)
        return variances, variances, False
    variances, least = rough, np.full_like(rough, LEAST_VARIANCE)
    if samples[0].shape[0] == 1 and measurement.trajectory is None:
        variances, least = _one_coil_noise(rough, measurement)
    # The level of the centre then serves for all samples, as the outer ones hold little.
    is_filtered = in_air > FILTERED * rough
    least = np.where(is_filtered, CENTRE_OVER_MIDDLE * in_air, least).astype(np.float32)
    return np.maximum(variances, least).astype(np.float32), least, bool(is_filtered.any())


def _refuse_too_much_noise(noise: Noise, ratio: float) -> None:
    """`ratio` is its level over the rough one, which is seldom too low. The image would blur."""
    if ratio > LARGEST_NOISE_RATIO:
        source = "--noise" if noise.exact else "the noise scan"
        cure = "leave it out to have it learned" if noise.exact else "give the level with --noise"
        raise DataError(
            f"{source} says {ratio:.0f} times as much noise as the data hold; "
            f"check its units, or {cure}"
        )


def _energy(samples: Array) -> np.ndarray:
    """Of each sample over the coils, in double precision, as nothing is scaled yet."""
    xp = namespace(samples)
    return to_host(xp.sum(xp.astype(xp.abs(samples), xp.float64) ** 2, axis=0))


def _one_coil_noise(rough: np.ndarray, measurement: Measurement) -> tuple[np.ndarray, np.ndarray]:
    """The first noise variance, and the least.

    One coil cannot tell noise from texture, and learning would hand the noise to the image bit by
    bit. So the level may fall only as far as aliasing can have raised the rough estimate.
    """
    sampled = np.array([mask.mean() for mask in measurement.mask], np.float32)
    first = ONE_COIL_BIAS * rough
    return first, np.maximum(first * np.sqrt(sampled), LEAST_VARIANCE)
