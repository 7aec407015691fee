"""Measures of a magnitude image, and of its error bars, against a reference.

Each function pools all the pixels that it is given, and none fits a scale. They share these
arguments:

    image, reference: Real magnitudes of one shape, (*stack, *grid), and in the same units.
    error: `image - reference`.
    std: The standard deviation of each magnitude, in the same shape and units.
    z: What `z_scores` returns.
    inside: A boolean mask of that shape, which picks the pixels that count; None for all.
    n_spatial: The number of axes in the grid.
"""

import math

import numpy as np
from scipy import ndimage, special
from skimage.metrics import structural_similarity

OBJECT_BLUR = 1.5  # pixels
OBJECT_LEVEL = 0.1  # of the 99th percentile
TRACKING_BLUR = 2.0
SSIM_WINDOW = 7


def object_mask(reference: np.ndarray, n_spatial: int = 2) -> np.ndarray:
    """Where any contrast of a (contrast, *stack, *grid) reference shows the object.

    The boolean (*stack, *grid) result includes a dark interior. One threshold serves the whole
    stack, so that a slice of air holds no object.
    """
    level = np.sum([contrast / (contrast.max() or 1) for contrast in reference], axis=0)
    bright = _blur(level, OBJECT_BLUR, n_spatial) > OBJECT_LEVEL * np.percentile(level, 99)
    for index in np.ndindex(bright.shape[:-2]):
        bright[index] = ndimage.binary_fill_holes(bright[index])
    return bright


def nrmse(image: np.ndarray, reference: np.ndarray, inside: np.ndarray | None = None) -> float:
    """Root-mean-square error over the reference's root mean square, as a fraction."""
    return _ratio(_rms(image - reference, inside), _rms(reference, inside))


def joint_nrmse(images: np.ndarray, references: np.ndarray, inside: np.ndarray) -> float:
    """The root mean square of each contrast's `nrmse`, for (contrast, *stack, *grid) arrays."""
    errors = [nrmse(*pair, inside) for pair in zip(images, references, strict=True)]
    return math.sqrt(np.mean(np.square(errors)))


def psnr(image: np.ndarray, reference: np.ndarray, inside: np.ndarray | None = None) -> float:
    """Decibels from the root-mean-square error up to the reference's maximum."""
    return 20 * math.log10(_ratio(float(reference.max()), _rms(image - reference, inside)))


def ssim_map(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Structural similarity around each pixel, plane by plane; NaN where no window fits."""
    similarity = np.full(reference.shape, np.nan, np.float32)
    if min(reference.shape[-2:]) < SSIM_WINDOW:
        return similarity
    peak = np.float64(reference.max())
    interior = (slice(SSIM_WINDOW // 2, -(SSIM_WINDOW // 2)),) * 2
    for index in np.ndindex(reference.shape[:-2]):
        _, plane = structural_similarity(
            image[index] / peak,
            reference[index] / peak,
            win_size=SSIM_WINDOW,
            data_range=1,
            full=True,
        )
        similarity[index][interior] = plane[interior]
    return similarity


def mean_ssim(similarity: np.ndarray, inside: np.ndarray | None = None) -> float:
    """The mean of an `ssim_map`, which is 1 for an exact copy; NaN if no window fits."""
    values = similarity if inside is None else similarity[inside]
    values = values[~np.isnan(values)]
    return float(values.mean(dtype=float)) if values.size else math.nan


def z_scores(error: np.ndarray, std: np.ndarray, reference_variance: float = 0.0) -> np.ndarray:
    """|error| / √(std² + reference_variance), for each pixel.

    `reference_variance` is that of the reference's own noise, in squared units of the magnitude.
    """
    deviation = np.sqrt(np.square(std, dtype=float) + reference_variance)
    return np.divide(abs(error), deviation, out=np.where(error, np.inf, 0), where=deviation > 0)


def coverage(z: np.ndarray, probability: float) -> float:
    """The fraction of errors within the central Gaussian interval of that probability."""
    return float(np.mean(z < special.ndtri(0.5 + probability / 2)))


def spread(z: np.ndarray, std: np.ndarray) -> float:
    """Largest over smallest RMS z-score among fifths of the pixels, ranked by error bar."""
    if z.size < 5:
        return math.nan
    ranked = z.ravel()[np.argsort(std, axis=None)]
    sizes = [_rms(fifth) for fifth in np.array_split(ranked, 5)]
    return _ratio(max(sizes), min(sizes))


def tracking(error: np.ndarray, std: np.ndarray, inside: np.ndarray, n_spatial: int = 2) -> float:
    """Correlation of the blurred error bar with the blurred size of the error; 0 if one is flat."""
    blurred = [_blur(a, TRACKING_BLUR, n_spatial)[inside] for a in (std, abs(error))]
    if not all(np.ptp(values) for values in blurred):
        return 0.0
    return float(np.corrcoef(blurred)[0, 1])


def best_scale(image: np.ndarray, reference: np.ndarray) -> float:
    """The factor on `image` that leaves the least squared error."""
    energy = np.square(image, dtype=float).sum()
    return float(np.multiply(image, reference, dtype=float).sum() / energy) if energy else 1.0


def _blur(images: np.ndarray, width: float, n_spatial: int) -> np.ndarray:
    return ndimage.gaussian_filter(images, width, axes=range(-n_spatial, 0))


def _rms(values: np.ndarray, inside: np.ndarray | None = None) -> float:
    return math.sqrt(np.square(values if inside is None else values[inside], dtype=float).mean())


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf
