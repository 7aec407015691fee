"""The mean magnitude of regions, with error bars that allow for correlated pixels."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse, special

from mrisbl.errors import DataError
from mrisbl.formats.result import Result, open_result

# Lost detail makes the bright side of an edge too dark all along it, while in the draws the sign
# of that error wanders. This share of each pixel's error bar, so signed, sets a least error bar.
SMOOTHING_SHARE = 2 / 3
DETAIL_WIDTH = 1.0  # pixels
SEPARATE_AXES = ("repetition", "frame", "contrast")  # a region spans all other axes

Row = dict[str, int | float | str | None]


@dataclass(frozen=True)
class Estimates:
    """One value for each region; NaN where a part of it failed or was not measured."""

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


def open_with_draws(path: Path) -> Result:
    result = open_result(path)
    if "draws" not in result:
        method = "" if "variance" in result else " and --method cofem or vb"
        raise DataError(
            f"{result.path}: holds no posterior draws, and pixel variances cannot be added; "
            f"run `mrisbl recon` again with --save-draws{method}"
        )
    return result


def draw_count(result: Result) -> int:
    draws = result.datasets["draws"]
    return draws.shape[(draws.axes or ()).index("draw")]


def measure_regions(result: Result, labels: np.ndarray, names: Mapping[int, str]) -> list[Row]:
    """A row for each region, repetition, frame and contrast. `labels` has the result's axes."""
    numbers = np.unique(labels[labels > 0])
    labels = np.broadcast_to(labels, tuple(result.sizes.values()))
    separate = [axis for axis in SEPARATE_AXES if axis in result.sizes]
    rows: list[list[Row]] = [[] for _ in numbers]
    for index in itertools.product(*(range(result.sizes[axis]) for axis in separate)):
        where = dict(zip(separate, index, strict=True))
        if (sums := _over_slices(result, labels, numbers, where)) is None:
            continue
        place = {a: result.chosen[a][n] if a in result.chosen else n for a, n in where.items()}
        found = sums.estimates()
        figures = {"mean": found.mean, "std": found.std, "low95": found.low, "high95": found.high}
        for region in np.flatnonzero(sums.pixels):
            label = int(numbers[region])
            rows[region].append(
                {
                    "label": label,
                    **({"name": names.get(label, "")} if names else {}),
                    **place,
                    "contrast": place.get("contrast", 0),
                    "pixels": int(sums.pixels[region]),
                    **{key: _rounded(values[region]) for key, values in figures.items()},
                }
            )
    return list(itertools.chain(*rows))


def labelled_failures(result: Result, labels: np.ndarray) -> dict[str, str]:
    """The cause for each failed unit that a region reaches into, by the unit's name."""
    labels = np.broadcast_to(labels, tuple(result.sizes.values()))
    return {result.unit_name(at): why for at, why in result.failures.items() if labels[at].any()}


def _over_slices(
    result: Result, labels: np.ndarray, numbers: np.ndarray, where: dict[str, int]
) -> RegionSums | None:
    def read(name: str, **more: int) -> np.ndarray:
        stored, place = result.datasets[name], where | more
        return stored.read(tuple(place.get(axis, slice(None)) for axis in stored.axes or ()))

    parts = []
    for number in range(result.sizes.get("slice", 1)):
        place = where | {"slice": number}
        plane = labels[tuple(place.get(axis, slice(None)) for axis in result.sizes)]
        if plane.any():
            mean, std = (read(name, slice=number) for name in ("mean", "magnitude_std"))
            draws = (read("draws", slice=number, draw=n) for n in range(draw_count(result)))
            parts.append(region_sums(label_members(plane, numbers), mean, std, draws))
    return functools.reduce(operator.add, parts) if parts else None


def _rounded(value: float) -> float | None:
    """To the digits that single precision holds."""
    return float(f"{value:.7g}") if math.isfinite(value) else None
