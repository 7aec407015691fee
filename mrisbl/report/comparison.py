"""The picture of an image's error beside its error bar."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from mrisbl.report.panels import Panel, Row, bright_level, draw_table, middle_plane
from mrisbl.report.scores import Score


def draw_comparison(
    destination: Path | BinaryIO,
    *,
    image: np.ndarray,
    reference: np.ndarray,
    std: np.ndarray | None,
    scores: list[Score],
    title: str,
    subtitle: str,
) -> None:
    """Write a PNG of magnitudes, (contrast, *grid). Error and error bar share one scale."""
    rows = []
    for contrast, score in enumerate(scores):
        found, truth = middle_plane(image[contrast]), middle_plane(reference[contrast])
        greys = {"Reference": truth, "Image": found}
        errors = {"Size of the error": abs(found - truth)}
        caption = f"Contrast {contrast}: NRMSE {score.object.nrmse_percent:.2f}% in the object"
        if std is not None:
            bars = middle_plane(std[contrast])  # infinite where nothing was measured
            errors["Error bar (1 SD)"] = np.nan_to_num(bars, posinf=truth.max())
        if score.error_bars:
            caption += f", 95% intervals cover {score.error_bars.coverage95_percent:.1f}%"
        white, hottest = bright_level(truth), max(map(bright_level, errors.values()))
        panels = [Panel(name, values, white) for name, values in greys.items()]
        panels += [Panel(name, values, hottest, coloured=True) for name, values in errors.items()]
        rows.append(Row(caption, panels))
    draw_table(title, subtitle, rows).save(destination)
