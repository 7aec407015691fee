"""Score a file of images against a reference, and say how that was done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mrisbl.errors import concerning
from mrisbl.formats.files import atomic_write
from mrisbl.linalg.arrays import central
from mrisbl.report.metrics import object_mask
from mrisbl.report.pictures import ALARM, Panel, Row, bright_level, draw_table, middle_plane
from mrisbl.report.scores import Score, average, score_contrasts
from mrisbl.report.summary import failure_lines
from mrisbl.scan import STACK_AXES
from mrisbl.tools.evaluation import alignment
from mrisbl.tools.evaluation.images import Images
from mrisbl.tools.evaluation.references import Reference, ReferenceUnit

COMBINATIONS = {
    "image": "an image, with whatever coil combination it was made by",
    "one coil": "full k-space of one coil",
    "adaptive": "full k-space, by adaptive coil combination",
    "rss": "full k-space, by root sum of squares",
    "maps": "full k-space, combined with the given coil maps",
}


@dataclass(frozen=True)
class Adjustments:
    """What the user says about how the image relates to the reference."""

    slices: Sequence[int] | None = None
    crop: bool = False
    flip: str | None = None
    scale: float | str | None = None  # a factor, or "fit"
    reference_noise: float | None = None


@dataclass(frozen=True)
class Evaluation:
    combination: str
    reference: str  # the combination, in words
    grid: tuple[int, ...]
    n_images: int  # of each contrast
    scales: list[float]  # applied to each contrast
    best_scales: list[float]
    reference_noise_std: list[float] | None  # what coverage allowed for, in the magnitude
    overall: Score
    contrasts: list[Score]
    ceiling: Score | None  # of the full data, with the coils combined the other way
    failures: Mapping[str, str]  # why each unit of the result failed its checks, by its name
    reference_failures: Mapping[str, str]


def evaluate(
    images: Images, reference: Reference, adjustments: Adjustments, picture: Path | None = None
) -> Evaluation:
    """`picture`, if given, is written or replaced."""
    places = alignment.places(images.numbers)
    stack = tuple(len(images.numbers[axis]) for axis in STACK_AXES)
    with concerning(images.path):
        matching = alignment.reference_places(images, reference.numbers, adjustments.slices)
    units = [reference.read(place) for place in matching]
    truth = _gather([unit.magnitude for unit in units], stack)
    image = _gather([images.read(place) for place in places], stack)
    # Our own result has the orientation and the units of its k-space.
    is_trusted = bool(images.read_mask) and reference.combination != "image"
    with concerning(images.path):
        grid = alignment.common_grid(image, truth, adjustments.crop)
        flipped = alignment.flip_axes(adjustments.flip or "", image)
        image, truth = _cropped(np.flip(image, flipped), grid), _cropped(truth, grid)
        if adjustments.flip is None and not is_trusted:
            alignment.check_orientation(image, truth)
        best_scales = alignment.fitted_scales(image, truth)
        if adjustments.scale is None and not is_trusted:
            alignment.check_scales(best_scales)
    scales = (
        best_scales if adjustments.scale == "fit" else [float(adjustments.scale or 1)] * len(image)
    )
    factors = np.reshape(scales, (-1, *[1] * (image.ndim - 1))).astype(np.float32)
    image = image * factors
    std = variance = None
    if images.read_std:
        std = _gather([images.read_std(place) for place in places], stack)
        std = _cropped(np.flip(std, flipped), grid) * factors
        variance = _unshared_variance(images, units, adjustments.reference_noise)
    others = [unit.other for unit in units if unit.other is not None]
    other = _cropped(_gather(others, stack), grid) if others else truth
    # The noise floor of a root sum of squares can pass for part of the object.
    inside = object_mask(other if reference.combination == "rss" else truth, len(grid))
    scores = score_contrasts(
        image, truth, std, 0.0 if variance is None else variance, len(grid), inside
    )
    ceiling = average(score_contrasts(other, truth, inside=inside)) if others else None
    if picture:
        middle: Any = (slice(None), *(n // 2 for n in stack))
        rows = _picture_rows(
            image[middle], truth[middle], None if std is None else std[middle], scores
        )
        subtitle = f"Reference: {COMBINATIONS[reference.combination]}"
        subtitle += ". The middle slice is shown" * (image[0].size > grid[-2] * grid[-1])
        remarks = [(line, ALARM) for line in failure_remarks(images.failures, reference.failures)]
        with atomic_write(picture, overwrite=True) as partial:
            draw_table(partial, images.path.name, subtitle, rows, remarks)
    return Evaluation(
        reference.combination,
        COMBINATIONS[reference.combination],
        grid,
        len(places),
        scales,
        best_scales,
        None if variance is None else np.sqrt(variance).tolist(),
        average(scores),
        scores,
        ceiling,
        images.failures,
        reference.failures,
    )


def failure_remarks(failures: Mapping[str, str], of_reference: Mapping[str, str]) -> list[str]:
    remarks = [f"Failed: {line}" for line in failure_lines(failures)]
    if failures:
        remarks.append(
            "What failed counts in NRMSE, PSNR and SSIM, but has no error bars to score."
        )
    remarks += [f"Failed in the reference: {line}" for line in failure_lines(of_reference)]
    if of_reference:
        remarks.append("The scores count a reference that may itself be wrong.")
    return remarks


def _picture_rows(
    image: np.ndarray, reference: np.ndarray, std: np.ndarray | None, scores: list[Score]
) -> list[Row]:
    """Of (contrast, *grid) magnitudes. The error and its error bar share one scale."""
    rows = []
    for contrast, score in enumerate(scores):
        found, truth = middle_plane(image[contrast]), middle_plane(reference[contrast])
        greys = {"Reference": truth, "Image": found}
        errors = {"Size of the error": abs(found - truth)}
        caption = f"Contrast {contrast}: NRMSE {score.object.nrmse_percent:.2f}% in the object"
        if std is not None:
            errors["Error bar (1 SD)"] = middle_plane(std[contrast])
        if score.error_bars:
            caption += f", 95% intervals cover {score.error_bars.coverage95_percent:.1f}%"
        white, hottest = bright_level(truth), max(map(bright_level, errors.values()))
        panels = [Panel(name, values, white) for name, values in greys.items()]
        panels += [Panel(name, values, hottest, coloured=True) for name, values in errors.items()]
        rows.append(Row(caption, panels))
    return rows


def _gather(units: Sequence[np.ndarray], stack: tuple[int, ...]) -> np.ndarray:
    """(contrast, *stack, *grid) from units of (contrast, *grid)."""
    return np.stack(units, 1).reshape(len(units[0]), *stack, *units[0].shape[1:])


def _cropped(images: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    return images[central(images.shape, grid)]


def _unshared_variance(
    images: Images, units: Sequence[ReferenceUnit], noise_std: float | None
) -> np.ndarray | None:
    """For each contrast, the variance of the reference's magnitude that the image cannot know.

    Noise in the samples that the reconstruction used is common to both, so it is left out.
    """
    if noise_std is not None:
        variance = np.full(len(units[0].magnitude), noise_std**2)
    elif estimates := [unit.noise_variance for unit in units if unit.noise_variance is not None]:
        variance = np.median(estimates, axis=0)
    else:
        return None
    sampled = [unit.sampled for unit in units if unit.sampled is not None]
    if sampled and images.read_mask:
        masks = map(images.read_mask, alignment.places(images.numbers))
        used = np.sum([mask.reshape(len(mask), -1).mean(1) for mask in masks], axis=0)
        variance *= 1 - used / np.sum(sampled, axis=0).clip(used + 1e-12)
    return variance / 2  # half of a complex variance lies along the magnitude
