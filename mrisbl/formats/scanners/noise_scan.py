"""The noise of the imaging samples, from a scanner's noise readouts."""

import numpy as np

from mrisbl.errors import DataError, concerning
from mrisbl.formats.noise import sample_covariance
from mrisbl.formats.scanners.readouts import Readouts, blocks, groups
from mrisbl.formats.source import ALL_COILS

ENOUGH_SAMPLES = 1 << 18


def noise_covariance(
    noise: Readouts, imaging: Readouts, n_coils: int, dwells: np.ndarray
) -> tuple[np.ndarray | None, str]:
    """(contrast, coil, coil) for contrasts of the given dwell times, and where it came from."""
    table = noise.table
    rows = np.flatnonzero(table["noise"] & (table["coils"] == n_coils) & (table["samples"] > 0))
    rows = rows[np.cumsum(table["samples"][rows]) <= ENOUGH_SAMPLES]
    times = np.concatenate([table["dwell"][rows], dwells])
    if not times.any():  # no dwell time was recorded, so all are alike
        times[:] = 1
    lack = None
    if table["samples"][rows].sum() < 4 * n_coils:
        lack = f"no noise scan of these {n_coils} coils"
    elif not (np.isfinite(times) & (times > 0)).all():
        lack = "the noise scan cannot be scaled without both dwell times"
    if lack and noise is imaging:
        return None, f"{lack}, so the noise must be estimated"
    with concerning(noise.path), np.errstate(invalid="ignore", over="ignore"):
        if lack:
            raise DataError(f"{lack}; drop --noise-scan")
        dwell = dict(zip(rows, times, strict=False))
        alike = groups(rows, [table[name] for name in ("samples", "discard_pre", "discard_post")])
        samples = [
            _passband(noise, block) * np.sqrt([dwell[row] for row in block])[:, None, None]
            for group in alike
            for block in blocks(table, group)
        ]
        joined = np.concatenate([part.swapaxes(0, 1).reshape(n_coils, -1) for part in samples], 1)
        if not np.isfinite(joined).all():
            raise DataError("its noise scan holds NaN or infinity")
        if not joined.any():
            return None, "the noise scan is all zeros, so the noise must be estimated"
        density = sample_covariance(joined[_coil_order(noise, imaging, n_coils)])
    note = f"noise from {len(rows)} readouts at {times[0]:g} µs, scaled to {times[len(rows)]:g} µs"
    return density / times[len(rows) :, None, None], note


def _passband(noise: Readouts, rows: np.ndarray) -> np.ndarray:
    """Samples with the variance that the noise has where the receiver's filter is flat."""
    first = noise.table[rows[0]]
    kept = slice(first["discard_pre"], first["samples"] - first["discard_post"])
    data = noise.fetch(rows, ALL_COILS)[..., kept]
    if noise.noise_bandwidth and noise.noise_bandwidth > 0:
        return data / np.sqrt(noise.noise_bandwidth)
    spectrum = np.fft.fft(data, norm="ortho")
    return spectrum[..., np.abs(np.fft.fftfreq(data.shape[-1])) <= 0.25]


def _coil_order(noise: Readouts, imaging: Readouts, n_coils: int) -> list[int]:
    have, want = noise.coil_labels, imaging.coil_labels
    if have == want or not have or not want:
        return list(range(n_coils))
    if sorted(have) != sorted(want) or len(set(have)) != n_coils:
        raise DataError("its coils are not those of the input; drop --noise-scan")
    return [have.index(label) for label in want]
