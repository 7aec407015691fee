"""The checks behind a unit's verdict. Each measures one figure, and fails above a limit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mrisbl.errors import DataError
from mrisbl.inference.engine import Fit
from mrisbl.linalg.arrays import TINY, Array, central, dot, to_host
from mrisbl.linalg.fft import ifft
from mrisbl.mri.calibration import LARGEST_NOISE_RATIO
from mrisbl.mri.cross_validation import CrossValidation
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.sample_noise import CLEAR_EXCESS, local_variance, model_error, thermal_variance
from mrisbl.mri.settings import Settings
from mrisbl.scan import Measurement

LOW_FREQUENCIES = 3  # samples from the centre
CALIBRATION_RADIUS = 12  # samples from the centre, within which the maps must explain the data
PERCENTILE_BIAS = 1.15  # at most: the mean of white noise's energy over its quiet percentile
NARROW_BAND = 0.02  # of the readout's bandwidth
FAINT_RESIDUAL = 0.25  # of the noise variance
ZIPPER_SHARE, FEWEST_LINES = 0.8, 16
POINT_LIKE = 10.0  # a column's peak power over its mean, which noise does not reach
# The shots of real radial and spiral scans disagree at the centre, whatever the maps.
OFF_GRID_ALLOWANCE = 3.0


@dataclass(frozen=True)
class Check:
    limit: float
    cause: str


# The likelier root cause comes first. docs/verdicts.md gives the figures of sound scans.
CHECKS = {
    "unmeasured_centre": Check(
        0.3, "samples at the centre of k-space are missing, so the image's shading is unknown"
    ),
    "interference": Check(
        0.6,
        "one narrow band of the readout is full of noise, probably from radio interference",
    ),
    "map_misfit": Check(
        0.1, "the coil maps cannot explain the centre of k-space, so they are probably wrong"
    ),
    "held_out": Check(
        30.0, "the image cannot predict samples that were held out, so the data disagree"
    ),
    "last_step": Check(
        1.0, "the solver did not converge, so the data probably do not determine the image"
    ),
}


class Residual:
    """What the mean leaves unexplained."""

    def __init__(self, likelihood: CoilLikelihood, mean: Array) -> None:
        self.likelihood = likelihood
        self.values = to_host(likelihood.samples - likelihood.encoding.forward(mean))
        energies = np.mean(abs(self.values) ** 2, axis=1)
        self.energies = [
            row[:n] for row, n in zip(energies, likelihood.encoding.lengths, strict=True)
        ]
        # Of each contrast, where the model fits best. The image has absorbed some of the noise.
        self.quiet = np.array([thermal_variance(local_variance(row)) for row in self.energies])
        self.thermal = np.minimum(to_host(likelihood.noise_variance), PERCENTILE_BIAS * self.quiet)

    @property
    def model_error(self) -> float:
        """The residual's norm beyond thermal noise, over the data's, in the worst contrast."""
        return max(map(model_error, self.energies, self.thermal, self.likelihood.data_energies))

    @property
    def map_misfit(self) -> float:
        """As `model_error`, at the centre of k-space, where wrong maps show most."""
        likelihood, shares = self.likelihood, [0.0]
        powers = np.mean(abs(to_host(likelihood.samples)) ** 2, axis=1)
        for contrast, sampling in enumerate(likelihood.encoding.samplings):
            near = np.flatnonzero(
                np.linalg.norm(sampling.frequencies, axis=0) <= CALIBRATION_RADIUS
            )
            noise, power = CLEAR_EXCESS * self.thermal[contrast], powers[contrast, near].sum()
            share = model_error(self.energies[contrast][near], noise, power + TINY)
            shares.append(share / (1 if sampling.is_cartesian else OFF_GRID_ALLOWANCE))
        return max(shares)

    @property
    def interference(self) -> float:
        """The share of the residual that lies in the worst narrow band of the readout."""
        shares, levels = [0.0], to_host(self.likelihood.noise_variance)
        for values, sampling, level in zip(
            self.values, self.likelihood.encoding.samplings, levels, strict=True
        ):
            lines = sampling.as_lines(values[:, : sampling.output_shape[0]])
            if lines is not None and min(lines.shape[1:]) >= FEWEST_LINES:
                # A residual far under the noise says nothing, however it is spread.
                significance = min(np.mean(abs(lines) ** 2) / (FAINT_RESIDUAL * level), 1)
                shares.append(float(significance * _worst_band(ifft(lines, [-1]))[1]))
        return max(shares)


def judge(
    measurement: Measurement,
    residual: Residual,
    fit: Fit,
    validation: CrossValidation,
    settings: Settings,
) -> tuple[dict[str, float], str | None]:
    """The figure of each check, and the likely cause if one failed."""
    figures = {
        "unmeasured_centre": unmeasured_centre(measurement),
        "interference": residual.interference,
        "map_misfit": residual.map_misfit,
    }
    if validation.ratio is not None:
        figures["held_out"] = validation.ratio
    # Whoever limits the solver has asked for an unfinished answer.
    if settings.has_posterior and not (settings.iterations or settings.cg_steps):
        figures["last_step"] = math.sqrt(dot(fit.step, fit.step) / max(fit.spread.total(), TINY))
    failed = (check for name, check in CHECKS.items() if figures.get(name, 0) > check.limit)
    return figures, next((check.cause for check in failed), None)


def has_zipper(measurement: Measurement) -> bool:
    """Whether interference is so strong that it rules the outer lines of a plane's k-space.

    A bright spot does that too, but its lines add up to a point, where these stay spread out.
    """
    if measurement.trajectory is not None or measurement.counts.ndim != 3:
        return False
    height = measurement.counts.shape[1]
    for kspace, mask in zip(measurement.kspace, measurement.mask, strict=True):
        is_outer = abs(np.arange(height) - height // 2) > height / 8
        chosen = is_outer & (mask.mean(1) > 0.5)
        if chosen.sum() < FEWEST_LINES:
            continue
        hybrid = ifft(kspace[:, chosen] / abs(kspace[:, chosen]).max(initial=TINY), [-1])
        band, share = _worst_band(hybrid)
        if share > ZIPPER_SHARE:
            column = np.zeros((len(kspace), height), np.complex64)
            column[:, chosen] = hybrid[..., band[-1]]
            power = np.sum(abs(ifft(column, [-1])) ** 2, axis=0)
            if power.max() < min(POINT_LIKE, chosen.sum() / 4) * power.mean():
                return True
    return False


def _worst_band(hybrid: np.ndarray) -> tuple[np.ndarray, float]:
    """The columns of (coil, line, x) with the most energy, rising, and their share of it."""
    profile = np.sum(abs(hybrid) ** 2, axis=(0, 1))
    band = np.argsort(profile)[-math.ceil(NARROW_BAND * len(profile)) :]
    return band, float(profile[band].sum() / (profile.sum() + TINY))


def unmeasured_centre(measurement: Measurement) -> float:
    """The share of the image's norm that lies at low frequencies out of the samples' reach.

    The prior says little of them. Each counts with the energy of its nearest measured neighbour.
    """
    if measurement.trajectory is not None:
        return 0.0
    grid = measurement.counts.shape[1:]
    core = central(grid, tuple(min(2 * LOW_FREQUENCIES + 1, n) for n in grid))
    n_coils = measurement.kspace.shape[1]
    # Coils fill in the samples beside measured ones, but not if their maps come from this centre.
    has_own_maps = measurement.maps is not None or measurement.calibration is not None
    reach = n_coils // 2 if has_own_maps else min(n_coils // 2, 1)
    shares = [0.0]
    for kspace, mask in zip(measurement.kspace, measurement.mask, strict=True):
        if mask[core].all():
            continue
        energy = np.sum(abs(kspace.astype(complex)) ** 2, axis=0)
        distance, nearest = ndimage.distance_transform_edt(~mask, return_indices=True)
        lost = (energy[*nearest] * (distance > reach))[core].sum()
        shares.append(math.sqrt(lost / (lost + energy.sum())))
    return max(shares)


def refuse_too_little_noise(residual: Residual) -> None:
    """A level in the wrong units would give a noisy image with tiny error bars."""
    ratio = math.sqrt(np.max(residual.quiet / residual.likelihood.least_variance))
    if ratio > LARGEST_NOISE_RATIO:
        raise DataError(
            f"the data scatter {ratio:.0f} times as much as --noise says; check its units, "
            "or leave it out to have it learned"
        )
