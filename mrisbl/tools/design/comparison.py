"""A design beside the usual masks: their errors on a fully sampled slice, and the plot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from mrisbl.linalg.devices import Device
from mrisbl.linalg.fft import to_image
from mrisbl.mri.calibration import Noise
from mrisbl.mri.design.candidates import GridCandidates, ShotCandidates
from mrisbl.mri.design.greedy import Design, Map, Slice
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import Settings
from mrisbl.report.metrics import joint_nrmse, object_mask
from mrisbl.report.pictures import picture
from mrisbl.report.reference import adaptive_combination
from mrisbl.scan import Measurement, Progress
from mrisbl.simulate.masks import make_mask

USUAL_PATTERNS = {"low-pass": "low-pass", "regular": "regular", "random": "lines"}
CURVE_POINTS = 3

Curves = Mapping[str, Sequence[tuple[int, float]]]  # for each mask: candidates, error in percent


class Trial:
    """Masks are (contrast, candidate), and samples that the slice lacks stay unmeasured."""

    def __init__(
        self,
        full: Measurement,
        noise: Noise | None,
        candidates: GridCandidates,
        device: Device = "cpu",
    ) -> None:
        self.full, self.noise, self.candidates = full, noise, candidates
        self.settings = Settings(device=device)
        if full.trajectory is None:
            images = (to_image(kspace, (-2, -1)) for kspace in full.kspace)
            self.reference = np.stack([adaptive_combination(coils)[0] for coils in images])
        else:
            self.reference = self._image(full)
        self.inside = object_mask(self.reference, self.reference.ndim - 1)

    def undersampled(self, chosen: np.ndarray) -> Measurement:
        full = self.full
        mask = self.candidates.spread(chosen, full.kspace.shape[2:])
        if full.trajectory is not None:
            grid = full.counts.shape[1:]
            part = Measurement.along(full.trajectory, full.kspace * mask[:, None], grid)
            return replace(part, maps=full.maps)
        return full.masked(mask)

    def error_percent(self, chosen: np.ndarray) -> float:
        """Inside the object, the contrasts counting equally."""
        image = self._image(self.undersampled(chosen))
        return 100 * joint_nrmse(image, self.reference, self.inside)

    def _image(self, unit: Measurement) -> np.ndarray:
        image = abs(
            reconstruct_unit(unit, self.settings, np.random.default_rng(0), self.noise).mean
        )
        if unit.maps is not None:  # the reference has the scale of maps with unit norm
            image *= np.linalg.norm(unit.maps, axis=0)
        return image


def usual_mask(
    pattern: str, plane: tuple[int, ...], counts: np.ndarray, centre: int, seed: int = 0
) -> np.ndarray:
    """(contrast, candidate), as `mrisbl mask` makes it, with `counts` in each contrast."""
    masks = [
        make_mask(
            pattern,
            (*plane, 1),
            np.prod(plane) / count,
            calibration=centre,
            rng=np.random.default_rng([seed, contrast]),
            shift=contrast,
        )
        for contrast, count in enumerate(counts)
    ]
    return np.reshape(masks, (len(counts), -1))


def error_curves(
    design: Design, full: Slice, progress: Progress, each: Map, device: Device = "cpu"
) -> Curves:
    """The error of the design's first choices, and of the usual masks with as many."""
    candidates, trial = design.candidates, Trial(*full, design.candidates, device)
    patterns = USUAL_PATTERNS | ({"Poisson disc": "poisson"} if len(candidates.plane) > 1 else {})
    fewest = sum(choice.gain is None and choice.contrast == 0 for choice in design.order)
    steps = np.linspace(fewest, design.chosen()[0].sum(), CURVE_POINTS + 1)[1:]
    available, masks = candidates.covered(full[0].taken), []
    for count in np.unique(np.ceil(steps).astype(int)):
        designed = design.chosen(count)
        masks.append(("designed", designed))
        if isinstance(candidates, ShotCandidates):
            even = candidates.spread_evenly(count, np.all(available, axis=0))
            masks.append(("evenly spread", np.isin(np.indices(designed.shape)[1], even)))
            continue
        for name, pattern in patterns.items():
            masks.append(
                (name, usual_mask(pattern, candidates.plane, designed.sum(1), design.centre))
            )
    curves: dict[str, list[tuple[int, float]]] = {}
    errors = each(trial.error_percent, [mask for _, mask in masks])
    for done, ((name, mask), error) in enumerate(zip(masks, errors, strict=True), 1):
        progress(done / len(masks))
        curves.setdefault(name, []).append((int((mask & available)[0].sum()), error))
    return curves


def draw_design(path: Path, design: Design, curves: Curves) -> None:
    """Without `curves`, the gains take their place."""
    with picture(path, 1100, 420, layout="constrained") as figure:
        left, right = figure.subplots(1, 2)
        _draw_order(figure, left, design)
        if curves:
            _draw_errors(right, curves, design.candidates.noun)
        else:
            right.plot(range(1, len(design.order) + 1), [c.gain for c in design.order], ".-")
            right.set(ylabel="information gain, nats", xlabel=f"{design.candidates.noun} added")
        right.xaxis.set_major_locator(MaxNLocator(integer=True))
        right.grid(alpha=0.3, which="both")


def _draw_errors(axes: Axes, curves: Curves, noun: str) -> None:
    for name, points in curves.items():
        axes.plot(*np.transpose(points), "o-", label=name, lw=3 if name == "designed" else 1.2)
    axes.set(yscale="log", ylabel="error, %", xlabel=f"{noun} in each contrast")
    axes.set_title("On a slice that the design used")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 1)))
    axes.legend()


def _draw_order(figure: Figure, axes: Axes, design: Design) -> None:
    """The contrasts lie side by side. What was measured before is step 0."""
    plane = design.candidates.plane
    steps = np.where(design.measured, 0, np.nan)
    for step, choice in enumerate(design.order, 1):
        steps[choice.contrast, choice.candidate] = step
    order = np.hstack(list(steps.reshape(len(steps), plane[0], -1)))
    is_lines = len(plane) == 1
    image = axes.imshow(order, aspect="auto" if is_lines else "equal", interpolation="nearest")
    figure.colorbar(image, label="step", ticks=MaxNLocator(integer=True))
    width = order.shape[1] / len(steps)
    axes.set_xticks(np.arange(len(steps)) * width + (width - 1) / 2, map(str, range(len(steps))))
    row = design.candidates.noun[:-1] if is_lines else "row"
    axes.set(xlabel="contrast", ylabel=row, title="Order of acquisition")
