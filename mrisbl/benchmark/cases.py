"""Undersampled k-space whose full image is known: the phantom, or the user's own scan."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
from threadpoolctl import threadpool_limits

from mrisbl.benchmark.measure import Times, measure_call
from mrisbl.benchmark.peers import Attempt, Judge
from mrisbl.benchmark.results import COVERAGE, ERROR, Row
from mrisbl.errors import DataError, UsageError
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import Settings
from mrisbl.report.scores import average, score_contrasts
from mrisbl.run.units import unit_position
from mrisbl.scan import Measurement, Reconstruction
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import PATTERNS, make_mask
from mrisbl.simulate.phantom import phantom
from mrisbl.tools.evaluation.evaluate import COMBINATIONS
from mrisbl.tools.evaluation.references import open_reference

NOISE_STD = 0.01  # the phantom's brightest tissue is near 1
WARM_UP_MATRIX = 48
DEFAULT = Settings()

# The options of the suites that take a scan. Some also take "mask" and "maps".
NOT_READ = {"mask", "maps", "noise_scan", "trajectory", "trajectory_units", "matrix"}
READ_OPTIONS = {field.name for field in fields(ReadOptions)} - NOT_READ
INPUTS = [
    click.Argument(["inputs"], nargs=-1, type=click.Path(path_type=Path)),
    click.Option(
        ["--slice", "slice_number"],
        type=click.IntRange(0),
        metavar="N",
        help="Of INPUTS, from 0.  [default: the middle one]",
    ),
]
PATTERN = click.Option(
    ["--pattern"], type=click.Choice(PATTERNS), help="[default for INPUTS: lines]"
)
ACCELERATIONS = click.Option(
    ["--acceleration", "accelerations"],
    type=click.FloatRange(1),
    multiple=True,
    metavar="R",
    help="Repeat it for several.",
)


@dataclass(frozen=True)
class Size:
    matrix: int
    coils: int
    contrasts: int = 1


@dataclass(frozen=True)
class Case:
    measurement: Measurement
    judge: Judge
    reference: str  # what it is, in words
    pattern: str = "full"
    acceleration: float = 1.0
    noise_variance: float | np.ndarray = 0.0  # of a complex pixel of the reference

    def __str__(self) -> str:
        contrasts, coils, *grid = self.measurement.kspace.shape
        counts = [
            f"{n} {name}{'s' * (n > 1)}" for n, name in ((coils, "coil"), (contrasts, "contrast"))
        ]
        return ", ".join(["×".join(map(str, grid)), *counts, self.pattern])

    @property
    def unshared_variance(self) -> float | np.ndarray:
        """Of the reference's magnitude, from the noise of the samples that were left out."""
        return self.noise_variance * (1 - 1 / self.acceleration) / 2

    def undersampled(self, pattern: str, acceleration: float) -> "Case":
        """Each contrast gets a mask of its own."""
        full, rng = self.measurement, np.random.default_rng(0)
        mask = np.stack(
            [
                make_mask(pattern, each.shape, acceleration, calibration=None, rng=rng, shift=shift)
                for shift, each in enumerate(full.counts)
            ]
        )
        kept = full.masked(mask)
        reached = float(full.mask.sum() / kept.mask.sum())
        return replace(self, measurement=kept, pattern=pattern, acceleration=reached)


def phantom_case(size: Size, noise_std: float = NOISE_STD) -> Case:
    grid = (size.matrix, size.matrix)
    truth = phantom(grid, size.contrasts)
    return simulated_case(truth, coil_maps(size.coils, grid), abs(truth), noise_std)


def simulated_case(
    images: np.ndarray, maps: np.ndarray, reference: np.ndarray, noise_std: float = NOISE_STD
) -> Case:
    kspace = acquire(images, maps, noise_std, np.random.default_rng(0))
    full = Measurement(kspace, np.ones(images.shape, np.uint16))
    return Case(full, Judge(reference), "the phantom without noise")


def chosen_cases(
    size: Size,
    usual_accelerations: Sequence[float],
    inputs: Sequence[Path],
    slice_number: int | None,
    pattern: str | None,
    accelerations: Sequence[float],
    **reading: Any,
) -> list[Case]:
    """What a suite's options ask for. Without inputs it is the phantom, at `size`."""
    options = ReadOptions(**reading)
    if options.mask and (pattern or accelerations):
        raise UsageError("--mask is the sampling; leave out --pattern and --acceleration")
    case = file_case(inputs, options, slice_number) or phantom_case(size)
    if options.mask:
        return [case]
    return [case.undersampled(pattern or "lines", r) for r in accelerations or usual_accelerations]


def file_case(paths: Sequence[Path], options: ReadOptions, slice_number: int | None) -> Case | None:
    """Without a separate calibration or noise scan, so that all tools have the same data."""
    if not paths:
        if slice_number is not None or options != ReadOptions():
            raise UsageError("--slice and the input options describe files; name the files too")
        return None
    scan = open_scan(paths, options)
    place = unit_position(scan, tuple(n // 2 for n in scan.stack_shape))
    n_slices = scan.sizes.get("slice", 1)
    if slice_number is not None and slice_number >= n_slices:
        raise UsageError(
            f"{paths[0]}: has no slice {slice_number}; --slice takes 0 to {n_slices - 1}"
        )
    if slice_number is not None and "slice" in place:
        place["slice"] = slice_number
    reference = open_reference(paths, replace(options, mask=None), "kspace", "adaptive")
    truth, unit = reference.read(place), scan.read(tuple(place.values()))
    if not all(counts.any() for counts in unit.counts):
        raise DataError(f"{paths[0]}: the slice lacks samples; choose another with --slice")
    case = Case(
        replace(unit, calibration=None),
        Judge(truth.magnitude),
        COMBINATIONS[reference.combination],
        noise_variance=0.0 if truth.noise_variance is None else truth.noise_variance,
    )
    if options.mask and truth.sampled is not None:
        reached = float(truth.sampled.mean() / unit.mask.mean())
        return replace(case, pattern="given mask", acceleration=reached)
    return case


def _scores(case: Case, image: np.ndarray, std: np.ndarray | None = None) -> Row:
    judge = case.judge
    std = None if std is None else judge.cropped(std)
    variance, inside = case.unshared_variance, judge.inside
    score = average(
        score_contrasts(judge.cropped(image), judge.reference, std, variance, inside.ndim, inside)
    )
    return {
        ERROR: score.object.nrmse_percent,
        "PSNR_db": score.object.psnr_db,
        "SSIM": score.object.ssim,
        COVERAGE: score.error_bars.coverage95_percent if score.error_bars else None,
    }


def our_scores(case: Case, result: Reconstruction, times: Times) -> Row:
    row = {**_scores(case, result.mean, result.magnitude_std), "seconds": times.seconds}
    return row | failure_note(result)


def failure_note(result: Reconstruction) -> Row:
    failure = result.diagnostics.failure
    return {"note": f"failed: {failure}"} if failure else {}


def peer_scores(case: Case, best: Attempt | None) -> Row:
    if best is None:
        return {"note": "missing"}
    note = f"best of {best.runs} runs: {best.setting}"
    return {**_scores(case, best.image), "seconds": best.seconds, "note": note}


def reconstruct(case: Case, settings: Settings = DEFAULT) -> Reconstruction:
    return timed_reconstruction(case, settings)[0]


def timed_reconstruction(case: Case, settings: Settings = DEFAULT) -> tuple[Reconstruction, Times]:
    """As `mrisbl recon` solves a unit: on one thread."""
    rng = np.random.default_rng(settings.seed)
    with threadpool_limits(1):
        return measure_call(lambda: reconstruct_unit(case.measurement, settings, rng))


def warm_up(unit: Measurement, settings: Settings = DEFAULT) -> None:
    """Load or compile the kernels that `unit` needs, which no timing should include."""
    contrasts, coils = unit.kspace.shape[:2]
    _warm_up(Size(WARM_UP_MATRIX, min(coils, 2), contrasts), settings)


@cache
def _warm_up(size: Size, settings: Settings) -> None:
    reconstruct(phantom_case(size).undersampled("lines", 2), settings)
