"""Evidence in the data that an input is not what the options say. Each check names the fix."""

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.limits import MAX_VALUE
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.arrays import central
from mrisbl.scan import ENCODED_AXES

EDGE_OVER_MIDDLE = 3.0
NOTED_OFFSET = 4
# How likely a full block is by chance: below these it hints at ACS lines, or shows them.
RARE, VERY_RARE = 0.005, 0.0015
LEAST_PERCENT, GAP, ROUNDING = 5, 100, 1e-6
MOST_SAMPLES = 1 << 16
OVERRULE = "(or --centre-in-corner none, if it is Cartesian k-space)"
# The spectrum of anatomy falls about as 1 / |k|: by 3 from each of these rings to the next, which
# then hold like shares of its energy.
RINGS, LEAST_FALL, LEAST_SHARE = ((1, 3), (3, 9), (9, 27), (27, 81)), 1.5, 0.003
STEEP_FALL = 20.0  # from the first ring to the last
# Borders of zeros, for each sample. Undersampling makes more, and blurs a spot to such a fall.
MOST_EDGES = 0.3
LEAST_IMAGE = 20  # pixels along an axis, which reach the third ring
# Spokes peak at least so far over their median, and within so much of each other. Among the
# phase encodings of public scans the peaks differ 60-fold or more.
LEAST_SPOKES, SPOKE_PEAK, SPOKE_SPREAD = 8, 10.0, 5.0
COARSE, LEAST_COARSE = 32, 12  # pixels along an axis of the image that shows where the object is
LEAST_ACS = 6  # lines about the peak, without which that image is aliased


def check_kspace(kspace: np.ndarray, options: ReadOptions, shot_advice: str) -> tuple[str, ...]:
    """Check one contrast's (coil, *grid) on what the options leave open, and give notes.

    `shot_advice` says how to read the data as shots; {y} and {x} stand for those axes' new names.
    """
    magnitude = np.abs(kspace).max(0)
    if not 1 / MAX_VALUE < magnitude.max() < MAX_VALUE:
        return ()  # nothing was measured, or the reconstruction will ask for a rescaling
    if options.centre_in_corner is None and not options.coil_images:
        plane = (magnitude.sum((1, 2), float).argmax(),) if magnitude.ndim == 3 else ()
        _check_not_shots(magnitude[plane], shot_advice)
        _check_not_images(kspace[:, *plane], magnitude[plane])
        _check_data_centre(magnitude)
    if not options.mask:
        _check_no_residue(magnitude)
    return _check_image_origin(kspace, _peak(magnitude)) if options.origin_in_corner is None else ()


def peak_notes(magnitude: np.ndarray) -> tuple[str, ...]:
    offsets = _peak(magnitude) - np.array(magnitude.shape) // 2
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


def _check_not_shots(magnitude: np.ndarray, advice: str) -> None:
    """Each spoke or spiral crosses the k-space centre, but only one Cartesian line does."""
    for lines, y, x in ((magnitude, "shot", "sample"), (magnitude.T, "sample", "shot")):
        used = np.flatnonzero(peaks := lines.max(1))
        if len(used) < LEAST_SPOKES or np.ptp(used) < 0.75 * len(lines):
            continue  # a few central lines of a small object are all alike
        weak = np.quantile(peaks[used], 0.1)
        if weak > peaks.max() / SPOKE_SPREAD and weak / SPOKE_PEAK > np.median(lines[lines > 0]):
            hybrid = ", or --readout-transformed if x is in image space" * (x == "shot")
            raise DataError(
                "every line crosses the k-space centre, as spokes and spirals do; "
                f"{advice.format(y=y, x=x)}{hybrid} {OVERRULE}"
            )


def _check_not_images(plane: np.ndarray, magnitude: np.ndarray) -> None:
    """Of (coil, y, x) images, it is the transform that has the peak and the fall of k-space."""
    filled = magnitude > 0
    n_edges = sum(np.count_nonzero(np.diff(filled, axis=axis)) for axis in (0, 1))
    is_padded = min(filled.any(0).mean(), filled.any(1).mean()) < 0.5
    if min(filled.shape) < LEAST_IMAGE or is_padded or n_edges > MOST_EDGES * filled.sum():
        return
    transform = np.abs(np.fft.fft2(plane / magnitude.max(), norm="ortho")).max(0)
    if transform.max() > 1 and _falls_like_kspace(transform):
        raise DataError(f"holds images, not k-space; add --coil-images {OVERRULE}")


def _check_data_centre(magnitude: np.ndarray) -> None:
    """A centre in the corner makes both ends of an axis far brighter than its middle."""
    in_corner = []
    for axis, name in enumerate(ENCODED_AXES[-magnitude.ndim :]):
        lines = np.moveaxis(magnitude, axis, 0).reshape(magnitude.shape[axis], -1)
        profile = np.partition(lines, -2)[:, -2]  # the largest may be a spike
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


def _check_no_residue(magnitude: np.ndarray) -> None:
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


def _check_image_origin(kspace: np.ndarray, peak: np.ndarray) -> tuple[str, ...]:
    """An origin in the corner splits the object over both ends of an axis, with air between.

    Along one axis an object may truly lie so, as two knees do, and that gets only a note.
    """
    for axis in range(1, kspace.ndim):
        size = min(COARSE, kspace.shape[axis])
        window = np.hanning(size + 2)[1:-1].reshape(-1, *[1] * (kspace.ndim - 1 - axis))
        kspace = window * kspace.take(
            peak[axis - 1] + np.arange(size) - size // 2, axis, mode="wrap"
        )
    acs = tuple(min(size, LEAST_ACS) for size in kspace.shape[1:])
    if not kspace[central(kspace.shape, acs)].any(0).all():
        return ()  # aliasing could put the object anywhere
    grid = range(1, kspace.ndim)
    image = np.linalg.norm(np.fft.fftshift(np.fft.ifftn(kspace, axes=grid), grid), axis=0)
    split = []
    for axis, name in enumerate(ENCODED_AXES[-image.ndim :]):
        if (size := image.shape[axis]) >= LEAST_COARSE:
            # A quantile, so that one bright spot counts for nothing.
            profile = np.quantile(np.moveaxis(image, axis, 0).reshape(size, -1), 0.75, axis=1)
            middle = profile[size // 2 - 1 : size // 2 + 2].min()
            if profile[[-2, -1, 0, 1]].min() > EDGE_OVER_MIDDLE * middle:
                split.append(name)
    option = f"--origin-in-corner {','.join(split)}"
    if len(split) > 1:
        raise DataError(
            f"the image would be split into its corners; add {option} "
            "(or --origin-in-corner none, if the object lies so)"
        )
    return tuple(f"the image is split along {n}; if that is wrong, add {option}" for n in split)


def _peak(magnitude: np.ndarray) -> np.ndarray:
    return np.array(np.unravel_index(magnitude.argmax(), magnitude.shape))


def _falls_like_kspace(magnitude: np.ndarray) -> bool:
    """Medians over rings about the peak, which one bright spot does not move."""
    y, x = (
        (np.arange(size) - at + size // 2) % size - size // 2
        for size, at in zip(magnitude.shape, _peak(magnitude), strict=True)
    )
    squared = y[:, None] ** 2 + x**2
    rings = [magnitude[(low**2 <= squared) & (squared < high**2)] for low, high in RINGS]
    levels = np.array([np.median(ring) for ring in rings if ring.size])
    share = rings[2].size * levels[2] ** 2 / np.sum(magnitude**2)
    falls = levels[:-1] > LEAST_FALL * levels[1:]
    # A thin bright rim, such as the scalp, keeps the third ring about as high as the second.
    has_rim = len(falls) == 3 and falls[0] and falls[2] and levels[0] > STEEP_FALL * levels[-1]
    return bool((falls.all() or has_rim) and share > LEAST_SHARE)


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
