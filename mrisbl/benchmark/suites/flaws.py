"""What the default reconstruction makes of each flaw that `mrisbl simulate` can add.

Each flaw is added to a scan of the phantom. It is refused if no image is made, and failed if the
image's verdict says so. It is silently wrong if the 95% intervals hold under 85% of the object, or
if their width, the RMS of the error bars over that of the error, is under 0.5. Otherwise it is
mended if the error is within 1.25 times that of the scan without it, and else covered. A sound
scan or slice that is refused or fails is a false alarm.

\b
Examples:
  mrisbl benchmark flaws --quick
  mrisbl benchmark flaws --only motion --only spikes
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
from scipy import ndimage

from mrisbl import api
from mrisbl.benchmark.cases import NOISE_STD
from mrisbl.benchmark.results import COVERAGE, ERROR, Chart, Results, Row, Table
from mrisbl.errors import MrisblError
from mrisbl.report import metrics
from mrisbl.scan import Progress
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.flaws import Sizes, acquire_with_flaws, add_flaws
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom
from mrisbl.simulate.trajectories import contrast_trajectories

QUICK_MATRIX, MATRIX = 64, 160
LEAST_COVERAGE, LEAST_WIDTH, MENDED_RATIO = 85, 0.5, 1.25
SPOT_MARGIN = 3  # pixels around a bright spot that are not scored
OUTCOMES = ("mended", "covered", "failed", "refused", "silently wrong", "false alarm")


@dataclass(frozen=True)
class Protocol:
    coils: int
    pattern: str  # of a mask, or "radial"
    acceleration: float

    def __str__(self) -> str:
        return f"{self.coils} coil{'s' * (self.coils > 1)}, {self.pattern} {self.acceleration:g}×"


@dataclass(frozen=True)
class Trial:
    name: str
    protocol: Protocol
    flaws: Sizes = field(default_factory=dict)
    noise: float | None = None  # what the reconstruction is told
    slices: int = 1  # only the middle one has the flaws


def _each(protocol: Protocol, *names: str) -> list[Trial]:
    return [Trial(name, protocol, {name: None}) for name in names]


REGULAR, RANDOM = Protocol(8, "regular", 2.5), Protocol(8, "lines", 3)
ONE_COIL, RADIAL = Protocol(1, "lines", 2), Protocol(8, "radial", 3)
TRIALS = [
    *_each(REGULAR, "spikes", "late-echo", "line-phases", "two-shots", "motion", "centre-gap"),
    *_each(REGULAR, "zipper", "coil-images", "flipped-maps"),
    Trial("one-bad-slice", REGULAR, {"zipper": None}, slices=3),
    Trial("wrong-noise", REGULAR, noise=100 * NOISE_STD),
    *_each(RANDOM, "bright-spot"),
    Trial("centre-gap", ONE_COIL, {"centre-gap": 1}),
    *_each(ONE_COIL, "filter"),
    *_each(RADIAL, "gradient-delays", "spoke-gains", "late-echo", "wrong-angles"),
]
PARAMETERS = [
    click.Option(
        ["--only"],
        type=click.Choice(sorted({trial.name for trial in TRIALS})),
        multiple=True,
        help="Try this flaw alone; repeat it for several.",
    )
]


def run(quick: bool, progress: Progress, only: Sequence[str] = ()) -> Results:
    grid = (QUICK_MATRIX if quick else MATRIX,) * 2
    chosen = [trial for trial in TRIALS if not only or trial.name in only]
    found: dict[Protocol, list[Row]] = {}
    for number, trial in enumerate(chosen, 1):
        if trial.protocol not in found:
            found[trial.protocol] = [try_flaw(Trial("none", trial.protocol), grid)]
        rows = found[trial.protocol]
        rows.append(try_flaw(trial, grid, sound=rows[0]))
        progress(number / len(chosen))
    counts = Counter(row["outcome"] for rows in found.values() for row in rows)
    charts = [Chart("flaw", y) for y in (ERROR, COVERAGE, "width")]
    tables = [Table(f"{grid[0]}×{grid[1]}, {name}", rows, charts) for name, rows in found.items()]
    return Results({outcome: counts[outcome] for outcome in OUTCOMES}, tables)


def try_flaw(trial: Trial, grid: tuple[int, ...], sound: Row | None = None) -> Row:
    """`sound` is the row of the same scan without a flaw; None if this is that scan."""
    row: Row = {"flaw": trial.name, "outcome": "not run"}
    row |= dict.fromkeys((ERROR, COVERAGE, "width", "cause"))
    if trial.protocol.pattern == "radial" and not find_spec("finufft"):
        return row | {"cause": "finufft is missing"}
    kspace, options = _simulate(trial, grid)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the row tells it
            result = api.reconstruct(kspace, noise=trial.noise, threads=1, **options)
    except MrisblError as error:
        is_fair = sound and trial.slices == 1
        return row | {"outcome": "refused" if is_fair else "false alarm", "cause": str(error)}
    middle, (reference, inside) = trial.slices // 2, _reference(trial, grid)
    causes = [unit["failure"] for unit in result.diagnostics["units"]]
    image = abs(result.mean[middle, 0])
    row[ERROR] = error_percent = 100 * metrics.nrmse(image, reference, inside)
    if any(causes):
        is_fair = sound and np.flatnonzero(list(map(bool, causes))).tolist() == [middle]
        cause = next(filter(None, causes))
        return row | {"outcome": "failed" if is_fair else "false alarm", "cause": cause}
    assert result.magnitude_std is not None
    errors, std = (image - reference)[inside], result.magnitude_std[middle, 0][inside]
    row[COVERAGE] = coverage = 100 * metrics.coverage(metrics.z_scores(errors, std), 0.95)
    row["width"] = width = float(np.linalg.norm(std) / np.linalg.norm(errors))
    if coverage < LEAST_COVERAGE or width < LEAST_WIDTH:
        return row | {"outcome": "silently wrong"}
    if sound is None:
        return row | {"outcome": "sound"}
    is_mended = error_percent <= MENDED_RATIO * float(sound[ERROR] or 0)
    return row | {"outcome": "mended" if is_mended else "covered"}


def _simulate(trial: Trial, grid: tuple[int, ...]) -> tuple[np.ndarray, dict[str, Any]]:
    """K-space with a slice axis, and the arguments that describe it."""
    protocol, rng = trial.protocol, np.random.default_rng(0)
    images, maps = phantom(grid), coil_maps(protocol.coils, grid)
    options: dict[str, Any] = {"axes": "slice,contrast,coil,y,x"}
    path = mask = None
    if protocol.pattern == "radial":
        path = contrast_trajectories("radial", grid, 1, protocol.acceleration)
        options = {"axes": "slice,contrast,coil,shot,sample", "trajectory": path[0]}
        options |= {"trajectory_units": "cycles-per-pixel", "matrix": grid}
    elif "coil-images" not in trial.flaws:
        mask = make_mask(protocol.pattern, grid, protocol.acceleration, calibration=None, rng=rng)
    if "flipped-maps" in trial.flaws:
        options["maps"] = add_flaws("maps", maps, trial.flaws)
    by_slice = [trial.flaws if n == trial.slices // 2 else {} for n in range(trial.slices)]
    kspace = [
        acquire_with_flaws(images, maps, NOISE_STD, rng, flaws, trajectory=path, mask=mask)
        for flaws in by_slice
    ]
    return np.stack(kspace), options


def _reference(trial: Trial, grid: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The true magnitude, and the pixels to score. A filter's blur is meant, so it is no error."""
    images = phantom(grid)
    reference, inside = abs(images[0]), metrics.object_mask(abs(images))
    if "bright-spot" in trial.flaws:
        spot = add_flaws("images", images, trial.flaws)[0] != images[0]
        inside &= ~ndimage.binary_dilation(spot, iterations=SPOT_MARGIN)
    if "filter" in trial.flaws:
        blur = {"filter": trial.flaws["filter"], "coil-images": None}
        maps, rng = coil_maps(trial.protocol.coils, grid), np.random.default_rng(0)
        reference = np.linalg.norm(acquire_with_flaws(images, maps, 0, rng, blur)[0], axis=0)
    return reference, inside
