"""Notice k-space or a mask whose centre lies in the corner of its array."""

import numpy as np

from mrisbl.errors import DataError
from mrisbl.scan import ENCODED_AXES

EDGE_OVER_MIDDLE = 3.0
NOTED_OFFSET = 4
# How likely a full block is by chance: below these it hints at a calibration region, or shows one.
RARE, VERY_RARE = 0.005, 0.0015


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


def check_mask_centre(mask: np.ndarray, filled: np.ndarray) -> None:
    """Both are (contrast, *grid). Data that are already undersampled, as `filled`, settle it."""
    varying = [axis for axis in range(1, mask.ndim) if np.diff(mask, axis=axis).any()]
    if not varying or is_sampling_of(mask, filled):
        return
    pattern = mask[(0, *(slice(None) if axis in varying else 0 for axis in range(1, mask.ndim)))]
    if is_sampling_of(np.fft.fftshift(mask, varying), filled) or _is_denser_in_corner(pattern):
        names = ",".join(ENCODED_AXES[axis - mask.ndim] for axis in varying)
        raise DataError(
            f"the mask's centre is in the corner of the array; add --mask-centre-in-corner {names}"
            " (or --mask-centre-in-corner none, if it is not)"
        )


def is_sampling_of(mask: np.ndarray, filled: np.ndarray) -> bool:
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
