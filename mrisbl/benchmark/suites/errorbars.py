"""How often the error bars cover the truth, and whether joining contrasts invents anything.

It simulates coils, sampling and noise on the phantom, or on the middle slice of IMAGES, which
have a file or an axis for the contrasts and are taken as the truth. It counts the regions and
pixels whose 95% intervals hold it. With several contrasts it also adds lesions to the first, and
shifts the first against the others.

\b
Examples:
  mrisbl benchmark errorbars --quick
  mrisbl benchmark errorbars brain.mat --axes x,y,contrast --coils 1 --noise 0.005
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy import ndimage, sparse

from mrisbl.benchmark.cases import Case, reconstruct, simulated_case
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.errors import DataError, UsageError
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.fft import to_image
from mrisbl.mri.settings import Settings
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.report import metrics
from mrisbl.scan import Progress, Reconstruction
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import PATTERNS
from mrisbl.simulate.phantom import phantom
from mrisbl.tools.roi.measure import region_sums

PARAMETERS = [
    click.Argument(["images"], nargs=-1, type=click.Path(path_type=Path)),
    click.Option(["--axes"], metavar="AXES", help="Of IMAGES, such as x,y,contrast."),
    click.Option(["--dataset"], metavar="NAME", help="The array, in a file of several."),
    click.Option(["--coils"], type=click.IntRange(1, 64), help="This and the next three give one "
                 "scan in place of the usual few."),
    click.Option(["--pattern"], type=click.Choice(PATTERNS)),
    click.Option(["--acceleration"], type=click.FloatRange(1), metavar="R"),
    click.Option(["--noise"], type=click.FloatRange(0, 1), help="A share of the brightest tissue."),
]  # fmt: skip

QUICK_MATRIX, MATRIX, CONTRASTS = 96, 192, 3
DRAWS = 32
REGIONS, SMALLEST, LARGEST = 200, 5, 500
# The difference in brightness that counts as much as a step of one pixel, as a region grows.
LIKENESS = {"round_percent": math.inf, "anatomical_percent": 0.01}
LESIONS, LESION_RADIUS, LESION_CONTRAST = 8, 2, 0.5
SHIFT = 2


@dataclass(frozen=True)
class Trial:
    coils: int
    pattern: str
    acceleration: float
    noise: float  # as a share of the brightest tissue

    def __str__(self) -> str:
        coils = f"{self.coils} coil{'s' * (self.coils > 1)}"
        return f"{coils}, {self.pattern} {self.acceleration:g}×, noise {100 * self.noise:g}%"

    def case(self, truth: np.ndarray) -> Case:
        """The noise and the masks are the same for all images of one shape."""
        maps, std = coil_maps(self.coils, truth.shape[1:]), self.noise * _brightest(truth)
        full = simulated_case(truth, maps, abs(truth), std)
        return full.undersampled(self.pattern, self.acceleration)

    def reconstruct(self, truth: np.ndarray, settings: Settings) -> Reconstruction:
        return reconstruct(self.case(truth), settings)


TRIALS = (
    Trial(coils=1, pattern="lines", acceleration=4, noise=0.005),
    Trial(coils=8, pattern="lines", acceleration=4, noise=0.01),
    Trial(coils=4, pattern="poisson", acceleration=6, noise=0.03),
)


def run(
    quick: bool,
    progress: Progress,
    images: Sequence[Path] = (),
    axes: str | None = None,
    dataset: str | None = None,
    **scan: Any,
) -> Results:
    if not images and (axes or dataset):
        raise UsageError("--axes and --dataset describe files; name the files too")
    scan = {name: value for name, value in scan.items() if value is not None}
    if not all(math.isfinite(scan.get(name, 0)) for name in ("acceleration", "noise")):
        raise UsageError("--acceleration and --noise must be finite")
    trials = [replace(TRIALS[1], **scan)] if scan or quick else TRIALS
    if images:
        truth = _read_images(images, ReadOptions(axes=axes, dataset=dataset, coil_images=True))
    else:
        truth = phantom((QUICK_MATRIX if quick else MATRIX,) * 2, CONTRASTS)
    regions, pixels, joining, failed = [], [], [], []
    for number, trial in enumerate(trials, 1):
        name: Row = {"scan": str(trial)}
        result = trial.reconstruct(truth, Settings(draws=DRAWS))
        if result.diagnostics.failure:
            failed.append(name | {"cause": result.diagnostics.failure})
        regions.append(name | region_coverage(truth, result))
        pixels.append(name | pixel_coverage(truth, trial))
        if len(truth) > 1:
            joining.append(name | invention(truth, trial))
        progress(number / len(trials))
    tables = [
        _table("Regions whose 95% interval holds the truth", regions),
        _table("Pixels whose 95% interval holds the truth", pixels),
        *([_table("Joining contrasts", joining)] if joining else []),
        *([Table("Scans that failed, and so cover nothing", failed)] if failed else []),
    ]
    headlines: Row = {
        f"least coverage, %: {key.removesuffix('_percent')}": min(row[key] for row in rows)  # type: ignore[type-var]
        for rows in (regions, pixels)
        for key in list(rows[0])[1:]
    }
    return Results(headlines, tables)


def _table(title: str, rows: list[Row]) -> Table:
    return Table(title, rows, [Chart("scan", key) for key in list(rows[0])[1:]])


def _read_images(paths: Sequence[Path], options: ReadOptions) -> np.ndarray:
    scan = open_scan(paths, options)
    kspace = scan.read(tuple(size // 2 for size in scan.stack_shape)).kspace
    if kspace.ndim != 4 or kspace.shape[1] != 1 or not kspace.any((1, 2, 3)).all():
        raise DataError(f"{paths[0]}: give 2-D images with combined coils, none of them blank")
    return to_image(kspace[:, 0], (-2, -1))


def region_coverage(truth: np.ndarray, result: Reconstruction) -> Row:
    assert result.draws is not None and result.magnitude_std is not None
    row: Row = {}
    for kind, likeness in LIKENESS.items():
        members, held = _random_regions(abs(truth), likeness), []
        images = zip(truth, result.mean, result.magnitude_std, strict=True)
        for contrast, (image, mean, std) in enumerate(images):
            sums = region_sums(members, mean, std, result.draws[:, contrast])
            found, actual = sums.estimates(), members @ abs(image).ravel() / sums.pixels
            held.append((found.low <= actual) & (actual <= found.high))
        row[kind] = 100 * float(np.mean(held))
    return row


def pixel_coverage(truth: np.ndarray, trial: Trial) -> Row:
    """At the defaults. The truth takes the result's phase reference: its principal virtual coil."""
    case, inside = trial.case(truth), metrics.object_mask(abs(truth))
    result = reconstruct(case, Settings())
    assert not (result.variance is None or result.magnitude_std is None or result.phase_std is None)
    if result.diagnostics.failure:  # infinite error bars would cover any error
        return dict.fromkeys(("magnitude_percent", "complex_percent", "phase_percent"), 0.0)
    weights = phase_reference(case.measurement.kspace)
    seen = np.tensordot(weights.conj(), coil_maps(trial.coils, truth.shape[1:]), 1)
    truth = truth * np.exp(1j * np.angle(seen))

    def covered(error: np.ndarray, std: np.ndarray) -> float:
        return 100 * metrics.coverage(metrics.z_scores(error, std)[:, inside], 0.95)

    # The disc that holds 95% of a circular Gaussian.
    in_disc = abs(result.mean - truth) ** 2 < -math.log(0.05) * result.variance
    return {
        "magnitude_percent": covered(abs(result.mean) - abs(truth), result.magnitude_std),
        "complex_percent": 100 * float(in_disc[:, inside].mean()),
        "phase_percent": covered(np.angle(result.mean * truth.conj()), result.phase_std),
    }


def invention(truth: np.ndarray, trial: Trial) -> Row:
    """Lesions in the first contrast alone, each as a share of the tissue that it lies in."""
    spots, marked, shifted = _lesions(abs(truth)), truth.copy(), truth.copy()
    marked[0] *= 1 + LESION_CONTRAST * spots
    before, after = (abs(trial.reconstruct(x, Settings()).mean) for x in (truth, marked))
    shares = (after - before)[:, spots].sum(1) / (LESION_CONTRAST * abs(truth)[:, spots].sum(1))

    shifted[0] = np.roll(truth[0], SHIFT, axis=0)
    inside = metrics.object_mask(abs(shifted))

    def squared_error(settings: Settings) -> float:
        pairs = zip(abs(trial.reconstruct(shifted, settings).mean), abs(shifted), strict=True)
        return sum(metrics.nrmse(found, image, inside) ** 2 for found, image in pairs)

    gain = squared_error(Settings(independent=True)) / squared_error(Settings())
    return {
        "lesion_height_percent": 100 * float(shares[0]),
        "lesion_leak_percent": 100 * float(abs(shares[1:]).max()),
        "gain_when_shifted_db": 10 * math.log10(gain),
    }


def _brightest(images: np.ndarray) -> float:
    return float(np.percentile(abs(images), 99))


def _random_regions(magnitude: np.ndarray, likeness: float) -> sparse.csr_array:
    """Each is the object's pixels that are nearest to a random one, in place and brightness."""
    rng, inside = np.random.default_rng(0), metrics.object_mask(magnitude)
    smooth = ndimage.gaussian_filter(magnitude, 0.7, axes=(1, 2))
    levels = np.array([image[inside] / (_brightest(image) or image.max()) for image in smooth])
    points, pixels = np.vstack([np.nonzero(inside), levels / likeness]).T, np.flatnonzero(inside)
    members = sparse.lil_array((REGIONS, inside.size))
    for region, size in enumerate(np.geomspace(SMALLEST, LARGEST, REGIONS)):
        distances = np.square(points - rng.choice(points)).sum(1)
        members[region, pixels[np.argsort(distances, kind="stable")[: round(size)]]] = 1
    return members.tocsr()


def _lesions(magnitude: np.ndarray) -> np.ndarray:
    """Discs far apart, in tissue that is bright in every contrast."""
    rng, clear = np.random.default_rng(0), 4 * LESION_RADIUS
    bright = np.all([image > 0.2 * _brightest(image) for image in magnitude], axis=0)
    free = ndimage.binary_erosion(bright, iterations=2 * LESION_RADIUS)
    if not free.any():
        raise DataError("no tissue is bright in every contrast; give images of one slice")
    spots, positions = np.zeros_like(free), np.moveaxis(np.indices(free.shape), 0, -1)
    for _ in range(LESIONS):
        if free.any():
            distances = np.linalg.norm(positions - rng.choice(np.argwhere(free)), axis=-1)
            spots |= distances <= LESION_RADIUS
            free &= distances > 2 * clear
    return spots
