"""The picture that comes with every reconstruction."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mrisbl.report.canvas import ACCENT, FAINT, RULE, Canvas
from mrisbl.report.panels import MARGIN, Panel, Row, bright_level, draw_table, middle_plane
from mrisbl.scan import Diagnostics, Reconstruction

PLOT_HEIGHT = 150
LINE_HEIGHT = 20
MAX_DECADE_LABELS = 4


def draw_summary(
    destination: Path | BinaryIO,
    *,
    zero_filled: np.ndarray,
    reconstruction: Reconstruction,
    mask: np.ndarray,
    title: str,
) -> None:
    """Write a PNG of one unit. `zero_filled` is a magnitude; all arrays are (contrast, *grid)."""
    diagnostics = reconstruction.diagnostics
    rows = [
        _row(contrast, zero_filled[contrast], reconstruction, mask[contrast])
        for contrast in range(len(mask))
    ]
    facts = [" x ".join(map(str, reconstruction.mean.shape[1:])), _acceleration(mask)]
    if mask.ndim == 4:
        facts.append("middle plane shown")
    if diagnostics.noise_std:
        facts.append(f"noise level: {diagnostics.noise_source}")
    lines = []
    if reconstruction.variance is not None:
        checks = diagnostics.self_check, diagnostics.widening, diagnostics.sampling_error
        lines = self_check_text(*checks)
    footer = LINE_HEIGHT * len(lines) + PLOT_HEIGHT * bool(diagnostics.changes)
    canvas = draw_table(title, ", ".join(facts), rows, footer)
    for number, line in enumerate(lines):
        upper = canvas.image.height - MARGIN - footer + LINE_HEIGHT * number
        canvas.text((MARGIN, upper), line[0].upper() + line[1:], 13)
    if diagnostics.changes:
        _draw_convergence(canvas, diagnostics)
    canvas.save(destination)


def self_check_text(
    ratio: float | None, widening: float | None, sampling_error: float | None
) -> list[str]:
    """The fields of Diagnostics in plain words. They compare variances; users think in SDs."""
    lines = ["self-check: not made, so the error bars are untested on this scan"]
    if ratio is not None:
        lines = [f"self-check: held-out samples missed by {ratio**0.5:.2f} times the predicted SD"]
    if widening and widening != 1:
        lines.append(f"the prior's share of the error bars was scaled by {widening**0.5:.2f}")
    if sampling_error:
        lines.append(f"each error bar is itself uncertain by {sampling_error:.0%} or more")
    return lines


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


def _draw_convergence(canvas: Canvas, diagnostics: Diagnostics) -> None:
    count = len(diagnostics.changes)
    upper = canvas.image.height - MARGIN - PLOT_HEIGHT + 8
    state = "Converged" if diagnostics.converged else "Not converged"
    canvas.text((MARGIN, upper), f"{state} after {count} iteration{'s' * (count != 1)}")
    right = canvas.image.width - MARGIN
    canvas.text((right, upper), "Relative change of the mean", 13, FAINT, "ra")
    edges = MARGIN + 44, upper + 30, right - 6, upper + PLOT_HEIGHT - 24
    _draw_log_plot(canvas, edges, diagnostics.changes)


def _draw_log_plot(canvas: Canvas, edges: tuple[int, ...], values: Sequence[float]) -> None:
    left, upper, right, lower = edges
    logs = np.log10(np.nan_to_num(values, nan=1).clip(1e-9, 1e3))
    low = math.floor(logs.min())
    high = max(math.ceil(logs.max()), low + 1)
    for decade in range(high, low - 1, -math.ceil((high - low) / MAX_DECADE_LABELS)):
        y = float(np.interp(decade, (low, high), (lower, upper)))
        canvas.draw.line((left, y, right, y), RULE)
        canvas.text((left - 8, y), f"{10.0**decade:g}", 12, FAINT, "rm")
    xs, ys = np.linspace(left, right, len(logs)), np.interp(logs, (low, high), (lower, upper))
    points = list(zip(xs.tolist(), ys.tolist(), strict=True))
    canvas.draw.line(points, ACCENT, 2)
    for x, y in points:
        canvas.draw.ellipse((x - 3, y - 3, x + 3, y + 3), ACCENT)
    for iteration in {0, len(logs) - 1}:
        canvas.text((points[iteration][0], lower + 6), str(iteration + 1), 12, FAINT, "ma")
