"""BART and SigPy, tuned with the reference image in hand.

Both get every advantage: the weight that gives the least error, and a fitted scale for each
contrast. K-space is centred, (contrast, coil, *grid), and zero where it was not measured.
"""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from mrisbl.benchmark.bart import Bart, Recipe, penalties
from mrisbl.benchmark.measure import measure_call, measure_command
from mrisbl.benchmark.record import package_version
from mrisbl.linalg.arrays import central, spatial_axes
from mrisbl.linalg.fft import to_image
from mrisbl.report.metrics import best_scale, joint_nrmse, object_mask
from mrisbl.run.resources import allotted_cores
from mrisbl.simulate.masks import USUAL_CALIBRATION

FIRST_WEIGHT = 0.002
MOST_DOUBLINGS = 10
# Maps cropped to the object, as by default, and uncropped.
ECALIB = ("-m1", "-m1 -c0")
FEWER_ITERATIONS = (10, 15, 20, 30, 45, 70, 100, 150, 200, 300, 400, 600)
ALLOWANCE = 1.02  # on BART's best error, when it is timed
SIGPY_ITERATIONS = 100
SIGPY_KERNEL = 6


@dataclass(frozen=True)
class Attempt:
    image: np.ndarray  # magnitudes, with the reference's shape and scale
    error_percent: float  # inside the object, the contrasts counting equally
    seconds: float  # of this one run, calibration included
    setting: str
    recipe: Recipe | None = None  # BART's
    runs: int = 1  # that it took to find the setting


class Judge:
    """Compares images with reference magnitudes, (contrast, *grid), whose grid may be cropped."""

    def __init__(self, reference: np.ndarray, inside: np.ndarray | None = None) -> None:
        self.reference = reference
        self.inside = object_mask(reference, reference.ndim - 1) if inside is None else inside

    def cropped(self, image: np.ndarray) -> np.ndarray:
        return abs(image[central(image.shape, self.inside.shape)])

    def error_percent(self, image: np.ndarray) -> float:
        return 100 * joint_nrmse(self.cropped(image), self.reference, self.inside)

    def attempt(self, image: np.ndarray, seconds: float, setting: str) -> Attempt:
        pairs = zip(np.nan_to_num(self.cropped(image), posinf=0), self.reference, strict=True)
        fitted = np.stack([a * best_scale(a[self.inside], b[self.inside]) for a, b in pairs])
        return Attempt(fitted, self.error_percent(fitted), seconds, setting)


def bart_version() -> str | None:
    if not shutil.which("bart"):
        return None
    return subprocess.run(["bart", "version"], capture_output=True, text=True).stdout.strip()


def sigpy_version() -> str | None:
    return package_version("sigpy")


def tune_bart(
    kspace: np.ndarray,
    judge: Judge,
    ecalib: Sequence[str] = ECALIB,
    maps: np.ndarray | None = None,
    trajectory: np.ndarray | None = None,
) -> Attempt | None:
    """The best of `ecalib` and `pics` over penalties and weights; None without BART.

    The sweep uses the first options in `ecalib`, and tries the others at its best setting.
    With a `trajectory`, as `Bart` takes it, the image has the reference's grid.
    """
    if not bart_version():
        return None
    grid = kspace.shape[2:] if trajectory is None else judge.inside.shape
    with tempfile.TemporaryDirectory() as folder:
        bart = Bart(Path(folder), kspace, grid, maps, trajectory)
        run = cache(partial(try_bart, bart, judge))

        def descend(recipe: Recipe) -> Attempt:
            return _descend(lambda weight: run(replace(recipe, weight=weight)))

        recipes = penalties(len(kspace), kspace.shape[1], len(grid), ecalib[0])
        best = min(map(descend, recipes), key=_error)
        assert best.recipe
        others = [replace(best.recipe, ecalib=options) for options in ecalib if bart.calibrates]
        return replace(min([best, *map(run, others)], key=_error), runs=run.cache_info().misses)


def try_bart(bart: Bart, judge: Judge, recipe: Recipe) -> Attempt:
    setting = f"ecalib {recipe.ecalib}; " * bart.calibrates + f"pics {recipe.pics}"
    return replace(judge.attempt(*bart.run(recipe), setting), recipe=recipe)


def quickest_bart(bart: Bart, judge: Judge, best: Attempt) -> Attempt:
    """The `best` setting, with the fewest iterations that keep its error."""
    assert best.recipe
    for iterations in FEWER_ITERATIONS:
        if iterations < best.recipe.iterations:
            attempt = try_bart(bart, judge, replace(best.recipe, iterations=iterations))
            if attempt.error_percent <= ALLOWANCE * best.error_percent:
                return attempt
    return best


def bart_stack(
    root: Path, slices: Iterable[np.ndarray], maps: np.ndarray | None = None
) -> list[Bart]:
    return [Bart(Path(tempfile.mkdtemp(dir=root)), k, k.shape[2:], maps) for k in slices]


def time_bart(stack: list[Bart], attempt: Attempt) -> float:
    """One process on each core, which is quicker than BART's own threads."""
    assert attempt.recipe
    cores = allotted_cores()
    scripts = shlex.join(bart.script(attempt.recipe) for bart in stack)
    command = f"printf '%s\\0' {scripts} | xargs -0 -n 1 -P {cores} sh -c"
    threads = {"OMP_NUM_THREADS": str(max(1, cores // len(stack))), "OPENBLAS_NUM_THREADS": "1"}
    return measure_command(["sh", "-c", command], threads).seconds


def tune_sigpy(kspace: np.ndarray, judge: Judge, maps: np.ndarray | None = None) -> Attempt | None:
    """SigPy's ESPIRiT and L1-wavelet reconstruction of each contrast; None without SigPy."""
    if not sigpy_version():
        return None
    from sigpy.mri import app

    def calibrate(samples: np.ndarray) -> np.ndarray:
        if maps is not None or kspace.shape[1] == 1:
            return np.ones_like(kspace[0]) if maps is None else maps
        return app.EspiritCalib(
            samples, _full_width(samples[0] != 0), crop=0, show_pbar=False
        ).run()

    peaks = [abs(to_image(k, spatial_axes(k.ndim - 1))).max() for k in kspace]
    unit = [samples / peak for samples, peak in zip(kspace, peaks, strict=True)]
    calibrate(unit[0][central(kspace.shape, (SIGPY_KERNEL,) * (kspace.ndim - 2))])  # compiles
    sensitivities, calibrating = measure_call(partial(calibrate, unit[0]))

    @cache
    def run(weight: float) -> Attempt:
        solver = partial(app.L1WaveletRecon, max_iter=SIGPY_ITERATIONS, show_pbar=False)
        image, cost = measure_call(lambda: [solver(k, sensitivities, weight).run() for k in unit])
        seconds = calibrating.seconds + cost.seconds
        return judge.attempt(np.stack(image), seconds, f"L1 wavelet {weight:g}")

    return replace(_descend(run), runs=run.cache_info().misses)


def _full_width(mask: np.ndarray) -> int:
    """Of the calibration (ACS) region, which SigPy does not find by itself."""
    widths = range(min(USUAL_CALIBRATION, *mask.shape), SIGPY_KERNEL, -1)
    full = (width for width in widths if mask[central(mask.shape, (width,) * mask.ndim)].all())
    return next(full, SIGPY_KERNEL)


def _descend(run: Callable[[float], Attempt]) -> Attempt:
    """Double, or else halve, the weight for as long as the error falls."""
    best = run(FIRST_WEIGHT)
    for factor in (2, 0.5):
        start = best
        for doublings in range(1, MOST_DOUBLINGS + 1):
            attempt = run(FIRST_WEIGHT * factor**doublings)
            if attempt.error_percent >= best.error_percent:
                break
            best = attempt
        if best is not start:
            break
    return best


def _error(attempt: Attempt) -> float:
    return attempt.error_percent
