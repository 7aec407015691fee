"""Evidence in the data that an input is not what the options say. Each check names the fix."""

import numpy as np

from mrisbl.errors import DataError
from mrisbl.scan import ENCODED_AXES

EDGE_OVER_MIDDLE = 3.0
NOTED_OFFSET = 4
# How likely a full block is by chance: below these it hints at ACS lines, or shows them.
RARE, VERY_RARE = 0.005, 0.0015
LEAST_PERCENT, GAP, ROUNDING = 5, 100, 1e-6
MOST_SAMPLES = 1 << 16


def check_data_centre(magnitude: np.ndarray) -> None:
    """A centre in the corner makes both ends of an axis far brighter than its middle."""
    in_corner = []
    for axis, name in enumerate(ENCODED_AXES[-magnitude.ndim :]):
        profile = np.moveaxis(magnitude, axis, 0).reshape(magnitude.shape[axis], -1).max(1)
        size = len(profile)
        ends = min(profile[: size // 8 + 1].max(), profile[-(size // 8 + 1) :].max())
        middle = profile[size // 4 : size - size // 4].max()
        if size >= 4 and ends / EDGE_OVER_MIDDLE > middle:
            in_corner.append(name)
    if in_corner:
        raise DataError(
            "the k-space centre is in the corner of the array; add --centre-in-corner "
            f"{','.join(in_corner)} (or --centre-in-corner none, if it is not)"
        )


def peak_notes(magnitude: np.ndarray) -> tuple[str, ...]:
    peak = np.array(np.unravel_index(magnitude.argmax(), magnitude.shape))
    offsets = peak - np.array(magnitude.shape) // 2
    if np.abs(offsets).max() < NOTED_OFFSET:
        return ()
    names = ENCODED_AXES[-magnitude.ndim :]
    where = ", ".join(f"{name} {offset:+d}" for name, offset in zip(names, offsets, strict=True))
    return (f"the k-space peak is off centre ({where}), which only adds a phase ramp",)


def check_mask_fits(mask: np.ndarray, filled: np.ndarray) -> None:
    """Both are (contrast, *grid). Only data that are already undersampled can show these faults."""
    if filled.shape[-2] == filled.shape[-1]:
        whole = np.broadcast_to(mask, filled.shape)
        if np.mean(whole != filled) > 0.05 and np.mean(whole.swapaxes(-1, -2) != filled) < 0.001:
            raise DataError(
                "the mask is the data's own sampling, transposed; "
                "drop --mask or swap x and y in --axes"
            )
    if not _is_sampling_of(mask, filled) and _is_sampling_of(np.roll(mask, -1, -2), filled):
        raise DataError(
            "the mask is the data's own sampling, one line too far; count lines from 0, not 1"
        )


def check_mask_centre(mask: np.ndarray, filled: np.ndarray) -> None:
    """Both are (contrast, *grid). Data that are already undersampled, as `filled`, settle it."""
    varying = [axis for axis in range(1, mask.ndim) if np.diff(mask, axis=axis).any()]
    if not varying or _is_sampling_of(mask, filled):
        return
    pattern = mask[(0, *(slice(None) if axis in varying else 0 for axis in range(1, mask.ndim)))]
    if _is_sampling_of(np.fft.fftshift(mask, varying), filled) or _is_denser_in_corner(pattern):
        names = ",".join(ENCODED_AXES[axis - mask.ndim] for axis in varying)
        raise DataError(
            f"the mask's centre is in the corner of the array; add --mask-centre-in-corner {names}"
            " (or --mask-centre-in-corner none, if it is not)"
        )


def _is_sampling_of(mask: np.ndarray, filled: np.ndarray) -> bool:
    """A partial echo leaves the same x empty in every line, so those do not count."""
    used = filled.any(tuple(range(filled.ndim - 1)))
    return bool(np.count_nonzero((mask != filled) & used) < 0.001 * np.count_nonzero(filled))


def _is_denser_in_corner(pattern: np.ndarray) -> bool:
    """By more than chance explains."""
    shifted, density = np.fft.fftshift(pattern), pattern.mean()
    scores = [(0.0, False)]
    for radius in range(2, min(pattern.shape) // 4 + 1):
        block = tuple(slice(size // 2 - radius, size // 2 + radius) for size in pattern.shape)
        corner, middle = shifted[block], pattern[block]
        spread = np.sqrt(2 * density * (1 - density) / corner.size) or 1.0
        chance = density**corner.size if corner.all() else 1
        if chance < VERY_RARE and not middle.all():
            return True
        scores.append(((corner.mean() - middle.mean()) / spread, chance < RARE))
    for_middle = -min(scores)[0]
    return any(score > max(for_middle, 2.2 if is_rare else 5) for score, is_rare in scores)


def check_no_residue(magnitude: np.ndarray) -> None:
    """Taken as measured zeros, they would give an aliased image with narrow error bars.

    Measured magnitudes vary smoothly down to the noise; residue lies far below, after a gap.
    """
    values = magnitude[magnitude > 0]
    if values.size < 100:
        return
    chosen = values[np.random.default_rng(0).integers(values.size, size=MOST_SAMPLES)]
    percent = np.arange(LEAST_PERCENT, 100)
    levels = np.percentile(chosen, percent, method="nearest")
    is_gap = (levels[:-1] < levels[1:] / GAP) & (levels[:-1] < ROUNDING * values.max())
    if is_gap.any():
        raise DataError(
            f"{percent[is_gap.argmax()]}% of its samples are only rounding errors, as when "
            "zero-filled data were transformed and back; say which were measured with --mask"
        )
