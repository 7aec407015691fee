"""A design in one picture: the order of acquisition, and its error beside the usual masks'."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from mrisbl.mri.design.cartesian import Design
from mrisbl.report.mask_errors import Curves


def draw_design(path: Path, design: Design, curves: Curves) -> None:
    """Without `curves`, the gains take their place."""
    figure = Figure((11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_order(figure, left, design)
    noun = design.candidates.noun
    if curves:
        for name, points in curves.items():
            right.plot(*np.transpose(points), "o-", label=name, lw=3 if name == "designed" else 1.2)
        right.set(yscale="log", ylabel="error, %", xlabel=f"{noun} in each contrast")
        right.set_title("On a slice that the design used")
        right.yaxis.set_major_formatter("{x:g}")
        right.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 1)))
        right.legend()
    else:
        right.plot(np.arange(len(design.order)) + 1, [choice.gain for choice in design.order], ".-")
        right.set(ylabel="information gain, nats", xlabel=f"{noun} added")
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.grid(alpha=0.3, which="both")
    figure.savefig(path, format="png")


def _draw_order(figure: Figure, axes: Axes, design: Design) -> None:
    """The contrasts lie side by side. What was measured before is step 0."""
    plane = design.candidates.plane
    steps = np.where(design.measured, 0, np.nan)
    for step, choice in enumerate(design.order, 1):
        steps[choice.contrast, choice.candidate] = step
    picture = np.hstack(list(steps.reshape(len(steps), plane[0], -1)))
    is_lines = len(plane) == 1
    image = axes.imshow(picture, aspect="auto" if is_lines else "equal", interpolation="nearest")
    figure.colorbar(image, label="step", ticks=MaxNLocator(integer=True))
    width = picture.shape[1] / len(steps)
    axes.set_xticks(np.arange(len(steps)) * width + (width - 1) / 2, map(str, range(len(steps))))
    row = design.candidates.noun[:-1] if is_lines else "row"
    axes.set(xlabel="contrast", ylabel=row, title="Order of acquisition")
