"""Notice k-space or a mask whose centre lies in the corner of its array."""

import numpy as np

from mrisbl.errors import DataError
from mrisbl.scan import ENCODED_AXES

EDGE_OVER_MIDDLE = 3.0
NOTED_OFFSET = 4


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


def check_mask_centre(mask: np.ndarray) -> None:
    """Refuse a (contrast, *grid) mask that is denser about the corner than chance explains."""
    varying = [axis for axis in range(1, mask.ndim) if np.diff(mask, axis=axis).any()]
    if not varying:
        return
    pattern = mask[(0, *(slice(None) if axis in varying else 0 for axis in range(1, mask.ndim)))]
    shifted, density = np.fft.fftshift(pattern), pattern.mean()
    scores = [(0.0, False)]
    for radius in range(2, min(pattern.shape) // 4 + 1):
        block = tuple(slice(size // 2 - radius, size // 2 + radius) for size in pattern.shape)
        corner, middle = shifted[block], pattern[block]
        spread = np.sqrt(2 * density * (1 - density) / corner.size) or 1.0
        scores.append(((corner.mean() - middle.mean()) / spread, bool(corner.all())))
    for_middle = -min(scores)[0]
    if any(score > max(for_middle, 2.2 if is_full else 5) for score, is_full in scores):
        names = ",".join(ENCODED_AXES[axis - mask.ndim] for axis in varying)
        raise DataError(
            f"the mask's centre is in the corner of the array; add --mask-centre-in-corner {names}"
            " (or --mask-centre-in-corner none, if it is not)"
        )
