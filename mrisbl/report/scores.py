"""All the measures of an image at once, contrast by contrast."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from mrisbl.errors import DataError
from mrisbl.report import metrics


@dataclass(frozen=True)
class Accuracy:
    """The measures of `metrics.nrmse`, `psnr` and `mean_ssim`."""

    nrmse_percent: float
    psnr_db: float
    ssim: float


@dataclass(frozen=True)
class ErrorBars:
    """`metrics.coverage` of two intervals, `spread` and `tracking`, inside the object."""

    coverage50_percent: float
    coverage95_percent: float
    spread: float
    tracking: float


@dataclass(frozen=True)
class Score:
    """Of one contrast: inside the object, over the whole image, and of its error bars if any."""

    object: Accuracy
    whole: Accuracy
    error_bars: ErrorBars | None = None


def score_contrasts(
    image: np.ndarray,
    reference: np.ndarray,
    std: np.ndarray | None = None,
    reference_variance: float | np.ndarray = 0.0,
    n_spatial: int = 2,
    inside: np.ndarray | None = None,
) -> list[Score]:
    """Score each contrast against its reference. No scale is fitted.

    Args:
        image: (contrast, *stack, *grid) magnitudes. A contrast's stack, if any, is pooled.
        reference: The true magnitudes, of the same shape and units.
        std: The standard deviation of each magnitude, likewise. Infinite ones are left out.
        reference_variance: Of the reference's noise that the image's own data lack, in squared
            units of the magnitude; one number, or one for each contrast.
        n_spatial: The number of axes in the grid.
        inside: (*stack, *grid) boolean mask of the object; by default `metrics.object_mask`.

    Returns:
        A score for each contrast.

    Raises:
        ValueError: If a contrast of the reference is blank.
    """
    if inside is None:
        inside = metrics.object_mask(reference, n_spatial)
    variances = np.broadcast_to(reference_variance, len(reference))
    scores = []
    for contrast, (found, truth) in enumerate(zip(image, reference, strict=True)):
        if not truth[inside].any():
            raise DataError(f"contrast {contrast} of the reference is blank; give one with signal")
        similarity = metrics.ssim_map(found, truth)
        in_object, whole = (
            Accuracy(
                100 * metrics.nrmse(found, truth, region),
                metrics.psnr(found, truth, region),
                metrics.mean_ssim(similarity, region),
            )
            for region in (inside, None)
        )
        bars = None
        if std is not None:
            bars = _error_bars(found - truth, std[contrast], variances[contrast], inside, n_spatial)
        scores.append(Score(in_object, whole, bars))
    return scores


def average(scores: Sequence[Score]) -> Score:
    """One score for all contrasts: the root mean square of their NRMSE, and means of the rest."""
    bars = [astuple(score.error_bars) for score in scores if score.error_bars]
    return Score(
        _average_accuracy([score.object for score in scores]),
        _average_accuracy([score.whole for score in scores]),
        ErrorBars(*np.mean(bars, axis=0).tolist()) if bars else None,
    )


def _average_accuracy(parts: Sequence[Accuracy]) -> Accuracy:
    nrmse, psnr, ssim = np.transpose([astuple(part) for part in parts])
    return Accuracy(math.sqrt(np.mean(nrmse**2)), float(psnr.mean()), float(ssim.mean()))


def _error_bars(
    error: np.ndarray, std: np.ndarray, variance: float, inside: np.ndarray, n_spatial: int
) -> ErrorBars | None:
    """Where nothing was measured the bars are infinite, and would cover any error."""
    known = np.isfinite(std)
    inside, std = inside & known, np.where(known, std, 0)
    if not inside.any():
        return None
    z = metrics.z_scores(error[inside], std[inside], variance)
    return ErrorBars(
        100 * metrics.coverage(z, 0.5),
        100 * metrics.coverage(z, 0.95),
        metrics.spread(z, std[inside]),
        metrics.tracking(error, std, inside, n_spatial),
    )
