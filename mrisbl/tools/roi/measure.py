"""Each region's figures, reading a result one image at a time."""

import functools
import itertools
import math
import operator
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.result import Result, open_result
from mrisbl.report.regions import RegionSums, label_members, region_sums

Row = dict[str, int | float | str | None]

SEPARATE_AXES = ("repetition", "frame", "contrast")  # a region spans all other axes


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
