"""report.png, the picture that comes with every reconstruction."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from mrisbl.report.pictures import (
    ALARM,
    FAINT,
    INK,
    Panel,
    Row,
    bright_level,
    draw_table,
    middle_plane,
)
from mrisbl.scan import Reconstruction

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DECADE_LABELS, MOST_FAILURES_NAMED = 4, 5
VERDICT_COLOURS = {"passed": INK, "unknown": FAINT, "failed": ALARM}


def draw_summary(
    destination: Path | BinaryIO,
    *,
    zero_filled: np.ndarray,
    reconstruction: Reconstruction,
    mask: np.ndarray,
    title: str,
    verdict: str | None = None,
    failure: str | None = None,
) -> None:
    """Write a PNG of one unit. `zero_filled` is a magnitude; all arrays are (contrast, *grid).

    `verdict` is the whole scan's: "passed", "failed" or "unknown". `failure` names its worst unit
    and the cause.
    """
    diagnostics = reconstruction.diagnostics
    rows = [
        _row(contrast, zero_filled[contrast], reconstruction, mask[contrast])
        for contrast in range(len(mask))
    ]
    facts = [" × ".join(map(str, reconstruction.mean.shape[1:])), _acceleration(mask)]
    if mask.ndim == 4:
        facts.append("middle plane shown")
    if diagnostics.noise_std:
        facts.append(f"noise level: {diagnostics.noise_source}")
    remarks = []
    if verdict:
        cause = f" ({failure.rstrip('.')})" if failure else ""
        remarks.append((f"Verdict of the scan: {verdict}{cause}", VERDICT_COLOURS[verdict]))
    if reconstruction.variance is not None and not diagnostics.failure:
        checks = diagnostics.self_check, diagnostics.widening, diagnostics.sampling_error
        remarks += [(line[0].upper() + line[1:], INK) for line in self_check_text(*checks)]
    plot = None
    if count := len(diagnostics.changes):
        state = "Converged" if diagnostics.converged else "Not converged"
        remarks.append((f"{state} at iteration {count}. Relative change of the mean:", INK))
        plot = partial(_plot_changes, diagnostics.changes)
    draw_table(destination, title, ", ".join(facts), rows, remarks, plot)


def self_check_text(
    ratio: float | None, widening: float | None, sampling_error: float | None
) -> list[str]:
    """The fields of Diagnostics in plain words. They compare variances; users think in SDs."""
    lines = ["self-check: not made, so the error bars are untested on this scan"]
    if ratio is not None:
        lines = [f"self-check: the held-out residual is {ratio**0.5:.2f} times the predicted SD"]
    if widening and widening != 1:
        lines.append(f"the prior's share of the error bars was scaled by {widening**0.5:.2f}")
    if sampling_error:
        lines.append(f"each error bar is itself uncertain by {sampling_error:.0%} or more")
    return lines


def failure_lines(failures: Mapping[str, str]) -> list[str]:
    """The first few failed units, from their causes by name, and how many more there are."""
    lines = [f"{name}: {cause.rstrip('.')}." for name, cause in failures.items()]
    more = len(lines) - MOST_FAILURES_NAMED
    return lines[:MOST_FAILURES_NAMED] + [f"{more} more, which --json lists."] * (more > 0)


def _row(
    contrast: int, zero_filled: np.ndarray, reconstruction: Reconstruction, mask: np.ndarray
) -> Row:
    mean = abs(middle_plane(reconstruction.mean[contrast]))
    top = 1.05 * bright_level(mean)
    panels = [Panel("Zero-filled", middle_plane(zero_filled), top), Panel("Mean", mean, top)]
    if reconstruction.magnitude_std is not None:
        std = middle_plane(reconstruction.magnitude_std[contrast])
        panels.append(Panel("Error bar (1 SD)", std, bright_level(std), coloured=True))
    if mask.ndim == 3:
        panels.append(Panel("Mask (z, y)", mask.max(-1) > 0))
    else:
        panels.append(Panel("Mask", mask > 0))
    caption = f"Contrast {contrast}: {_acceleration(mask)}"
    if noise := reconstruction.diagnostics.noise_std:
        caption += f", noise {noise[contrast]:.3g}"
    return Row(caption, panels)


def _acceleration(mask: np.ndarray) -> str:
    return f"acceleration {mask.size / (np.count_nonzero(mask) or 1):.2f}"


def _plot_changes(changes: list[float], axes: Axes) -> None:
    """The ticks are few and set by hand, since each takes milliseconds."""
    logs, count = np.log10(np.nan_to_num(changes, nan=1).clip(1e-9, 1e3)), len(changes)
    low = math.floor(logs.min())
    high = max(math.ceil(logs.max()), low + 1)
    decades = range(high, low - 1, -math.ceil((high - low) / MOST_DECADE_LABELS))
    axes.tick_params(length=0, labelcolor=FAINT, labelsize=9)
    axes.grid(axis="y", color="0.26", clip_on=False)
    axes.plot(range(1, count + 1), logs, "o-", color="orange", markersize=4, clip_on=False)
    axes.set(xticks=sorted({1, count}), ylim=(low, high))
    axes.set_yticks(decades, [f"{10.0**decade:g}" for decade in decades])
