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
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from mrisbl.benchmark.coverage import Trial, invention, pixel_coverage, region_coverage
from mrisbl.benchmark.results import Chart, Results, Row, Table
from mrisbl.errors import DataError, UsageError
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.fft import to_image
from mrisbl.mri.settings import Settings
from mrisbl.simulate.masks import PATTERNS
from mrisbl.simulate.phantom import phantom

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

TRIALS = (
    Trial(coils=1, pattern="lines", acceleration=4, noise=0.005),
    Trial(coils=8, pattern="lines", acceleration=4, noise=0.01),
    Trial(coils=4, pattern="poisson", acceleration=6, noise=0.03),
)
QUICK_MATRIX, MATRIX, CONTRASTS = 96, 192, 3
DRAWS = 32


def run(
    quick: bool,
    progress: Callable[[float], None],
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
    regions, pixels, joining = [], [], []
    for number, trial in enumerate(trials, 1):
        name: Row = {"scan": str(trial)}
        result = trial.reconstruct(truth, Settings(draws=DRAWS))
        regions.append(name | region_coverage(truth, result))
        pixels.append(name | pixel_coverage(truth, trial))
        if len(truth) > 1:
            joining.append(name | invention(truth, trial))
        progress(number / len(trials))
    tables = [
        _table("Regions whose 95% interval holds the truth", regions),
        _table("Pixels whose 95% interval holds the truth", pixels),
        *([_table("Joining contrasts", joining)] if joining else []),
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
