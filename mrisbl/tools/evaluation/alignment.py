"""Bring an image and its reference to the same slices, grid, orientation and scale, or refuse.

Arrays are (contrast, repetition, frame, slice, *grid).
"""

import itertools
from collections.abc import Sequence

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.axes import shape_text, split_names
from mrisbl.report.metrics import best_scale
from mrisbl.scan import ENCODED_AXES, STACK_AXES
from mrisbl.tools.evaluation.images import Images, Numbers, Place

FIRST_GRID_AXIS = 1 + len(STACK_AXES)
MAX_SCALE_RATIO = 1.25
# Another orientation must leave this share of the mismatch, or less, to count as the true one.
CLEARLY_BETTER = 0.5


def reference_places(
    images: Images, available: Numbers, slices: Sequence[int] | None
) -> list[Place]:
    """Where in the reference each unit of the images lies. Our own results say so themselves."""
    wanted = dict(images.numbers)
    if slices is not None:
        if images.read_mask or len(slices) != len(wanted["slice"]):
            raise UsageError(
                "--slices names the reference's slice for each slice of another tool's image; "
                "give one for each, or none for a result of mrisbl"
            )
        wanted["slice"] = slices
    for axis, numbers in wanted.items():
        held = available[axis]
        is_named = images.read_mask or (axis == "slice" and slices is not None)
        if not is_named and len(numbers) != len(held):
            raise DataError(
                f"has {len(numbers)} on the {axis} axis, but the reference has {len(held)}; "
                "check --image-axes, or say which slices it holds with --slices"
            )
        if not is_named:
            wanted[axis] = held
        elif missing := set(numbers) - set(held):
            raise DataError(
                f"holds {axis} {min(missing)}, which the reference lacks; give the whole scan"
            )
    return places(wanted)


def places(numbers: Numbers) -> list[Place]:
    combinations = itertools.product(*(numbers[axis] for axis in STACK_AXES))
    return [dict(zip(STACK_AXES, values, strict=True)) for values in combinations]


def common_grid(image: np.ndarray, reference: np.ndarray, crop: bool) -> tuple[int, ...]:
    if len(image) != len(reference):
        raise DataError(
            f"has {len(image)} contrasts, but the reference has {len(reference)}; give "
            "--reference once for each file of contrasts"
        )
    ours, theirs = image.shape[FIRST_GRID_AXIS:], reference.shape[FIRST_GRID_AXIS:]
    if ours == theirs or (crop and len(ours) == len(theirs)):
        return tuple(map(min, ours, theirs))
    fix = "add --crop if their voxels are of one size, to compare the central part"
    if len(ours) != len(theirs) or sorted(ours) == sorted(theirs):
        fix = "name the axes with --image-axes, or the reference's with --axes"
    raise DataError(
        f"its grid is {shape_text(ours)}, but the reference's is {shape_text(theirs)}; {fix}"
    )


def flip_axes(text: str, image: np.ndarray) -> tuple[int, ...]:
    names, axes = set(split_names(text)) - {"none"}, _flippable(image)
    if not names <= set(axes):
        raise UsageError(f"--flip takes none, or some of {','.join(axes)}")
    return tuple(axes[name] for name in names)


def check_orientation(image: np.ndarray, reference: np.ndarray) -> None:
    """Refuse an image that matches clearly better when mirrored or transposed."""
    axes = _flippable(image)
    found, truth = _standardised(image[:1]), _standardised(reference[:1])
    mismatches = {}
    for swap in {False, image.shape[-1] == image.shape[-2]}:
        turned = np.ascontiguousarray(found.mT if swap else found)
        for count in range(len(axes) + 1):
            for names in itertools.combinations(axes, count):
                difference = np.flip(turned, tuple(axes[name] for name in names)) - truth
                mismatches[swap, names] = np.vdot(difference, difference)
    swap, names = min(mismatches, key=mismatches.__getitem__)
    if mismatches[swap, names] + 1e-6 < CLEARLY_BETTER * mismatches[False, ()]:
        fixes = ["swap x and y in --image-axes"] * swap + [f"add --flip {','.join(names)}"] * bool(
            names
        )
        raise DataError(
            f"is {'transposed' if swap else 'mirrored'} against the reference; "
            f"{' and '.join(fixes)} (or add --flip none, to score it as it is)"
        )


def fitted_scales(image: np.ndarray, reference: np.ndarray) -> list[float]:
    return [best_scale(*pair) for pair in zip(image, reference, strict=True)]


def check_scales(scales: Sequence[float]) -> None:
    for scale in filter(None, scales):  # scoring names a blank reference
        if not 1 / MAX_SCALE_RATIO < scale < MAX_SCALE_RATIO:
            raise DataError(
                f"is on another scale than the reference, which is {scale:.4g} times as bright; "
                "add --scale fit (or --scale 1, to score it as it is)"
            )


def _flippable(image: np.ndarray) -> dict[str, int]:
    names = ("slice", *ENCODED_AXES[FIRST_GRID_AXIS - image.ndim :])
    axes = enumerate(names, FIRST_GRID_AXIS - 1)
    return {name: axis for axis, name in axes if image.shape[axis] > 1}


def _standardised(values: np.ndarray) -> np.ndarray:
    values = values / (values.max() or 1)
    values -= values.mean()
    return values / (np.linalg.norm(values) or 1)
