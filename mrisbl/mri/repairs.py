"""What is mended in raw k-space, before it can mislead the calibration."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter, uniform_filter1d

from mrisbl.mri.espirit import Recipe
from mrisbl.scan import Measurement, Reconstruction

# Signal spreads over neighbouring samples, as the object and the coils are smaller than the field
# of view. A spike does not: it has this many times the energy of its third brightest neighbour.
SPIKE_RATIO, SPIKE_LENGTH = 50.0, 3
SPIKE_REACH = (8, 4)  # of the neighbourhood, across and along the readouts
FEWEST_NEIGHBOURS = 8
MOST_SPIKES = 1000  # candidates; the solver's noise model sees to any others
ECHO_WIDTH = 5  # samples over which energy is summed to find the echo
CLEAR_ECHO = 10.0  # its energy over that at the centre, from which the echo is moved there


@dataclass(frozen=True)
class Repaired:
    measurement: Measurement
    corrections: dict[str, str]
    offset: tuple[int, ...]  # of the echo, before it was moved to the centre

    def restored(self, result: Reconstruction) -> Reconstruction:
        """With the phase ramp that moving the echo took away."""
        if not any(self.offset):
            return result
        grid = self.measurement.counts.shape[1:]
        turns = (k * (np.arange(n) - n // 2) / n for k, n in zip(self.offset, grid, strict=True))
        ramp = np.exp(2j * np.pi * sum(np.ix_(*turns))).astype(np.complex64)
        images = {name: getattr(result, name) for name in ("mean", "sets", "draws")}
        return replace(result, **{name: x * ramp for name, x in images.items() if x is not None})


def repaired(measurement: Measurement, may_move_echo: bool) -> Repaired:
    corrections = {}
    measurement, n_spikes = without_spikes(measurement)
    if n_spikes:
        corrections["spikes"] = f"left out {n_spikes} samples with spikes"
    measurement, offset = with_echo_centred(measurement) if may_move_echo else (measurement, ())
    if any(offset):
        corrections["echo_offset"] = f"calibrated at the echo, {offset} samples from the centre"
    return Repaired(measurement, corrections, offset)


def without_spikes(measurement: Measurement) -> tuple[Measurement, int]:
    """Spikes count as not measured. Also gives their number."""
    energy = _energy(measurement.kspace)
    is_spike = np.zeros(energy.shape, bool)
    for position in _spike_candidates(energy):
        block = (
            slice(max(i - n, 0), i + n + 1) for i, n in zip(position[-2:], SPIKE_REACH, strict=True)
        )
        neighbours = np.sort(energy[*position[:-2], *block], axis=None)[::-1]
        if np.count_nonzero(neighbours) > FEWEST_NEIGHBOURS:
            is_spike[*position] = energy[*position] > SPIKE_RATIO * neighbours[SPIKE_LENGTH]
    if measurement.trajectory is None:
        # A uniform image that fills the field of view has a single bright sample, at the centre.
        is_spike[:, *(n // 2 for n in energy.shape[1:])] = False
    if not is_spike.any():
        return measurement, 0
    if measurement.trajectory is None:
        return measurement.masked(~is_spike), int(is_spike.sum())
    return replace(measurement, kspace=measurement.kspace * ~is_spike[:, None]), int(is_spike.sum())


def _spike_candidates(energy: np.ndarray) -> np.ndarray:
    """(candidate, axis): samples far above the geometric mean of their part of the readout."""
    taken, width = energy > 0, 2 * SPIKE_REACH[1] + 1
    logs = np.log(energy, where=taken, out=np.zeros_like(energy))
    share = uniform_filter1d(taken.astype(np.float32), width)
    typical = uniform_filter1d(logs, width) / share.clip(1e-6)
    # A sample alone in its stretch of a point mask is compared with nothing.
    excess = np.where(share > 2.5 / width, logs - typical, logs - np.median(logs[taken]))
    found = np.argwhere(taken & (excess > np.log(SPIKE_RATIO) / 2))
    return found[np.argsort(-excess[*found.T], kind="stable")[:MOST_SPIKES]]


def echo_offset(kspace: np.ndarray) -> tuple[int, ...]:
    """How far the echo of (contrast, coil, *grid) k-space lies from the centre, on each axis.

    It is 0 if the centre is bright enough to calibrate from, and along axes on which the
    calibration lines were measured at the centre and not at the echo.
    """
    energy = _energy(kspace).sum(0)
    pooled, centre = uniform_filter(energy, ECHO_WIDTH), np.array(energy.shape) // 2
    peak = np.array(np.unravel_index(pooled.argmax(), pooled.shape))
    offset = np.zeros_like(centre)
    if pooled[*peak] > CLEAR_ECHO * pooled[*centre] > 0:
        density = uniform_filter(
            (energy > 0).astype(np.float32), Recipe().region // 2, mode="nearest"
        )
        for axis, step in enumerate(np.diag(peak - centre)):
            if density[*centre + step] > 0.95 * density[*centre]:
                offset[axis] = step[axis]
    return tuple(offset.tolist())


def with_echo_centred(measurement: Measurement) -> tuple[Measurement, tuple[int, ...]]:
    """Also gives the offset that was removed."""
    offset = (0,) * (measurement.counts.ndim - 1)
    if measurement.trajectory is not None:
        return measurement, offset
    if measurement.calibration is not None:
        its_own = echo_offset(measurement.calibration[None])
        measurement = replace(measurement, calibration=_rolled(measurement.calibration, its_own))
    if any(offset := echo_offset(measurement.kspace)):
        kspace, counts = (_rolled(a, offset) for a in (measurement.kspace, measurement.counts))
        measurement = replace(measurement, kspace=kspace, counts=counts)
    return measurement, offset


def _rolled(array: np.ndarray, offset: tuple[int, ...]) -> np.ndarray:
    return np.roll(array, np.negative(offset), range(-len(offset), 0)) if any(offset) else array


def _energy(kspace: np.ndarray) -> np.ndarray:
    """Of each sample over the coils, as a share of its contrast's largest."""
    magnitude = abs(kspace)
    peaks = magnitude.max(tuple(range(1, kspace.ndim)), keepdims=True)
    magnitude /= np.where(peaks > 0, peaks, 1)
    return np.einsum("cj...,cj...->c...", magnitude, magnitude)
