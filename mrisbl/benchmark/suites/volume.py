"""A 3-D scan of three contrasts and 8 coils at 8×: in slabs, plane by plane, and by BART.

IMAGES are NIfTI volumes on one grid, one for each contrast; without them it is the phantom.
Times are those of whole processes on all cores. BART's penalty and weight are swept on the middle
plane. It then solves every plane, and the volume with the same penalty in 3-D and the true maps.
That takes some seconds for each plane, so --planes keeps only the central ones.

\b
Examples:
  mrisbl benchmark volume --quick
  mrisbl benchmark volume T1.nii.gz T2.nii.gz FLAIR.nii.gz --planes 12
"""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import click
import numpy as np

from mrisbl.benchmark import peers
from mrisbl.benchmark.bart import Bart, Recipe, penalties
from mrisbl.benchmark.cases import NOISE_STD
from mrisbl.benchmark.measure import measure_recon
from mrisbl.benchmark.results import COVERAGE, ERROR, Chart, Results, Row, Table
from mrisbl.errors import DataError
from mrisbl.formats.arrays import read_array
from mrisbl.linalg.arrays import central
from mrisbl.linalg.fft import to_image
from mrisbl.report.metrics import coverage, z_scores
from mrisbl.scan import Progress
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

PARAMETERS = [
    click.Argument(["images"], nargs=-1, type=click.Path(path_type=Path)),
    click.Option(
        ["--planes"], type=click.IntRange(4), metavar="N", help="[default: all of IMAGES]"
    ),
    click.Option(["--ours-only"], is_flag=True, help="Run only the default, in slabs."),
]

QUICK_GRID, FULL_GRID, PHANTOM_PLANES = (56, 64, 128), (96, 112, 128), 12
CONTRASTS, COILS, ACCELERATION = 3, 8, 8


def run(
    quick: bool,
    progress: Progress,
    images: Sequence[Path],
    planes: int | None,
    ours_only: bool,
) -> Results:
    truth = _read(images) if images else phantom(QUICK_GRID if quick else FULL_GRID, CONTRASTS)
    planes = planes or (truth.shape[-1] if images else PHANTOM_PLANES)
    kept = central(truth.shape, (min(planes, truth.shape[-1]),))
    maps, truth = coil_maps(COILS, truth.shape[1:])[kept], truth[kept]
    rng, judge = np.random.default_rng(0), peers.Judge(abs(truth))
    kspace = acquire(truth, maps, NOISE_STD, rng)
    for samples in kspace:
        mask = make_mask("poisson", truth.shape[1:3], ACCELERATION, calibration=None, rng=rng)
        samples *= mask[..., None]
    rows = [_ours("in slabs", kspace, ["contrast", "coil", "z", "y", "x"], judge)]
    if not ours_only:
        progress(0.2)
        apart = np.ascontiguousarray(np.moveaxis(to_image(kspace, [-1]), -1, 0))
        rows.append(_ours("plane by plane", apart, ["slice", "contrast", "coil", "y", "x"], judge))
        progress(0.4)
        rows += _bart(kspace, apart, maps, judge)
    headlines = {f"error, %: {row['method']}": row.get(ERROR, "missing") for row in rows}
    title = f"{'×'.join(map(str, truth.shape[1:]))}, {len(truth)} contrasts"
    table = Table(title, rows, [Chart("method", ERROR), Chart("method", "seconds")])
    return Results(headlines, [table], {"bart": peers.bart_version()})


def _read(paths: Sequence[Path]) -> np.ndarray:
    volumes = [read_array(path).T for path in paths]
    for path, volume in zip(paths, volumes, strict=True):
        if volume.ndim != 3 or volume.shape != volumes[0].shape or not volume.any():
            raise DataError(f"{path}: give volumes that are not empty and share one grid")
    return np.stack([v / np.percentile(abs(v[v != 0]), 99) for v in volumes], dtype=np.complex64)


def _ours(method: str, kspace: np.ndarray, axes: list[str], judge: peers.Judge) -> Row:
    run = measure_recon(kspace, axes)
    mean, std = run.mean, run.magnitude_std
    if "slice" in axes:
        mean, std = np.moveaxis(mean, 0, -1), np.moveaxis(std, 0, -1)
    z = z_scores(abs(mean) - judge.reference, std)
    return {
        "method": method,
        ERROR: judge.error_percent(mean),
        COVERAGE: 100 * coverage(z[:, judge.inside], 0.95),
        **asdict(run.usage),
    }


def _bart(kspace: np.ndarray, apart: np.ndarray, maps: np.ndarray, judge: peers.Judge) -> list[Row]:
    middle = len(apart) // 2
    plane = peers.Judge(judge.reference[..., middle], judge.inside[..., middle])
    best = peers.tune_bart(apart[middle], plane)
    if not best:
        return [{"method": "BART", "note": "missing"}]
    with tempfile.TemporaryDirectory() as root:
        stack = peers.bart_stack(Path(root), apart)
        quickest = peers.quickest_bart(stack[middle], plane, best)
        seconds = peers.time_bart(stack, quickest)
        image = np.stack([bart.image() for bart in stack], axis=-1)
        whole = Bart(Path(root), kspace, kspace.shape[2:], maps)
        assert quickest.recipe
        attempts = {
            "BART, plane by plane": judge.attempt(image, seconds, quickest.setting),
            "BART, 3-D": peers.try_bart(whole, judge, _in_3d(quickest.recipe, len(kspace))),
        }
    return [
        {"method": name, ERROR: a.error_percent, "seconds": a.seconds, "note": a.setting}
        for name, a in attempts.items()
    ]


def _in_3d(recipe: Recipe, n_contrasts: int) -> Recipe:
    flat, deep = ([r.penalty for r in penalties(n_contrasts, COILS, n, "")] for n in (2, 3))
    return replace(recipe, penalty=deep[flat.index(recipe.penalty)])
