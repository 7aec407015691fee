"""The mean magnitude of regions, with error bars that allow for correlated pixels."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse, special

# Lost detail makes the bright side of an edge too dark all along it, while in the draws the sign
# of that error wanders. This share of each pixel's error bar, so signed, sets a least error bar.
SMOOTHING_SHARE = 2 / 3
DETAIL_WIDTH = 1.0  # pixels


@dataclass(frozen=True)
class Estimates:
    """One value for each region; NaN where a part of it was not measured."""

    mean: np.ndarray
    std: np.ndarray
    low: np.ndarray  # of the 95% interval
    high: np.ndarray


@dataclass(frozen=True)
class RegionSums:
    """Sums over each region's pixels. Those of slices with independent draws can be added."""

    pixels: np.ndarray
    magnitude: np.ndarray
    smoothing: np.ndarray
    deviations: np.ndarray  # (draw, region)

    def __add__(self, other: "RegionSums") -> "RegionSums":
        return RegionSums(*(ours + vars(other)[name] for name, ours in vars(self).items()))

    def estimates(self) -> Estimates:
        # Measured from the mean image, so the bias of a dim region's magnitude counts as error,
        # and no degree of freedom is spent.
        spread = np.sqrt(np.mean(self.deviations**2, axis=0))
        pixels = np.where(self.pixels, self.pixels, np.nan)
        mean, std = self.magnitude / pixels, np.maximum(spread, abs(self.smoothing)) / pixels
        reach = special.stdtrit(len(self.deviations), 0.975) * std
        return Estimates(mean, std, np.maximum(mean - reach, 0), mean + reach)


def label_members(labels: np.ndarray, numbers: np.ndarray) -> sparse.csr_array:
    """(region, pixel) for the sorted `numbers`, which include all of `labels` but 0."""
    pixels = np.flatnonzero(labels)
    regions = np.searchsorted(numbers, labels.ravel()[pixels])
    return sparse.csr_array((np.ones(len(pixels)), (regions, pixels)), (len(numbers), labels.size))


def region_sums(
    members: sparse.csr_array, mean: np.ndarray, std: np.ndarray, draws: Iterable[np.ndarray]
) -> RegionSums:
    """Of one complex image, the error bar of its magnitude, and its draws less the mean."""
    known = np.isfinite(std)
    magnitude = np.where(known, abs(mean), np.nan)
    smoothing = SMOOTHING_SHARE * np.where(known, std, 0) * _detail(abs(mean))
    return RegionSums(
        members.sum(axis=1),
        members @ magnitude.ravel(),
        members @ smoothing.ravel(),
        np.array([members @ (abs(mean + draw) - magnitude).ravel() for draw in draws]),
    )


def _detail(magnitude: np.ndarray) -> np.ndarray:
    """About 1 on the bright side of an edge and −1 on the dark side, however strong it is."""
    magnitude = magnitude / (magnitude.max() or 1)
    detail = magnitude - ndimage.gaussian_filter(magnitude, DETAIL_WIDTH)
    size = np.sqrt(ndimage.gaussian_filter(detail**2, 2 * DETAIL_WIDTH))
    return np.divide(detail, size, out=np.zeros_like(detail), where=size > 0)
