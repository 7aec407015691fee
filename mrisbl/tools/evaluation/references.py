"""The image to score against: a file of images, or full k-space with its coils combined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats.arrays import detect, open_array, split_name
from mrisbl.formats.axes import name_axes, stack_axes
from mrisbl.formats.inputs import SCANNER_FORMATS, open_scan
from mrisbl.formats.masks import is_fully_sampled
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.arrays import central, spatial_axes
from mrisbl.linalg.fft import to_image
from mrisbl.report.reference import adaptive_combination, root_sum_of_squares, weighted_combination
from mrisbl.tools.evaluation.images import Numbers, Place, all_numbers, is_result, open_images


@dataclass(frozen=True)
class ReferenceUnit:
    magnitude: np.ndarray  # (contrast, *grid)
    other: np.ndarray | None = None  # the same data, with the coils combined the other way
    noise_variance: np.ndarray | None = None  # (contrast,), of a complex pixel
    sampled: np.ndarray | None = None  # (contrast,), the fraction of k-space that is not padding


@dataclass(frozen=True)
class Reference:
    combination: str  # "image", "one coil", "adaptive", "rss" or "maps"
    numbers: Numbers
    read: Callable[[Place], ReferenceUnit]
    failures: Mapping[str, str] = field(default_factory=dict)  # if it is a result of `recon`


def open_reference(
    paths: Sequence[Path], options: ReadOptions, domain: str | None, combination: str
) -> Reference:
    """Several paths are contrasts. `domain` is "kspace", "image", or None to go by the labels."""
    if (domain or _domain(paths[0], options)) == "kspace":
        return _from_kspace(paths, options, combination)
    files = [open_images(path, options.axes, "--axes", options.dataset) for path in paths]

    def read(place: Place) -> ReferenceUnit:
        units = [file.read(place) for file in files]
        for file, unit in zip(files, units, strict=True):
            if unit.shape[1:] != units[0].shape[1:] or file.numbers != files[0].numbers:
                raise DataError(f"{file.path}: its grid differs from that of {paths[0]}")
        return ReferenceUnit(np.concatenate(units))

    failures = {name: cause for file in files for name, cause in file.failures.items()}
    return Reference("image", files[0].numbers, read, failures)


def _domain(path: Path, options: ReadOptions) -> str:
    file, name = split_name(path)
    if is_result(path):
        return "image"
    is_named = name or options.dataset
    if options.coil_images or options.imaginary or options.phase or options.readout_transformed:
        return "kspace"
    if not is_named and detect(file) in SCANNER_FORMATS:
        return "kspace"
    stored = open_array(path, options.dataset, "kspace", lambda stored: stored.is_complex)
    if stored.name in ("kspace", "image"):
        return stored.name
    if not stored.is_complex and "complex" not in (options.axes or ""):
        return "image"
    with concerning(path):
        axes = name_axes(stored.shape, stored.axes, options.axes)
        if any("coil" in (a or "") and n > 1 for a, n in zip(axes, stored.shape, strict=True)):
            return "kspace"
        raise UsageError(
            "complex data without coils can be either; add --reference-is kspace or "
            "--reference-is image"
        )


def _from_kspace(paths: Sequence[Path], options: ReadOptions, combination: str) -> Reference:
    files, names = zip(*map(split_name, paths), strict=True)
    if len(set(names)) > 1:
        raise UsageError("k-space references must give their arrays one name; use --dataset")
    scan = open_scan(files, replace(options, dataset=options.dataset or names[0]))
    if scan.shots:
        raise DataError(
            f"{paths[0]}: non-Cartesian k-space gives no exact image; reconstruct it, and give "
            "that result as the reference"
        )
    n_coils = scan.sizes.get("coil", 1)
    combination = "one coil" if n_coils == 1 else "maps" if options.maps else combination
    kept = central(scan.grid, scan.image_shape)

    def read(place: Place) -> ReferenceUnit:
        unit = scan.read(tuple(place[axis] for axis in stack_axes(scan.sizes)))
        weighted, plain, variances = [], [], []
        for kspace, mask in zip(unit.kspace, unit.mask, strict=True):
            if not is_fully_sampled(mask):
                raise DataError(
                    f"{paths[0]}: the reference is undersampled ({mask.mean():.0%} measured); "
                    "give fully sampled k-space, without --mask"
                )
            images = to_image(kspace, spatial_axes(mask.ndim))[kept]
            magnitude, variance = adaptive_combination(images)
            if unit.maps is not None:
                magnitude = weighted_combination(images, unit.maps[kept])
            weighted.append(magnitude)
            plain.append(root_sum_of_squares(images))
            variances.append(variance)
        sampled = unit.mask.reshape(len(plain), -1).mean(1)
        if n_coils == 1:
            return ReferenceUnit(np.stack(plain), sampled=sampled)
        chosen, other = (plain, weighted) if combination == "rss" else (weighted, plain)
        return ReferenceUnit(np.stack(chosen), np.stack(other), np.array(variances), sampled)

    return Reference(combination, all_numbers(scan.sizes), read)
