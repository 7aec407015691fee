"""A table of image panels, one row for each contrast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrisbl.report.canvas import COLOURS, FAINT, GREYS, Canvas

MARGIN = 20
GAP = 6
TITLE_HEIGHT = 72
HEADING_HEIGHT = 24
CAPTION_HEIGHT = 24
SCALE_WIDTH = 70
MIN_WIDTH = 760
MAX_LARGE_ROWS = 6


@dataclass(frozen=True)
class Panel:
    heading: str
    values: np.ndarray  # 2-D
    top: float = 1.0  # the value shown brightest
    coloured: bool = False  # in colour, beside a labelled scale

    @property
    def extra_width(self) -> int:
        return GAP + SCALE_WIDTH * self.coloured


@dataclass(frozen=True)
class Row:
    caption: str
    panels: Sequence[Panel]


def middle_plane(image: np.ndarray) -> np.ndarray:
    return image[len(image) // 2] if image.ndim == 3 else image


def bright_level(image: np.ndarray) -> float:
    """A top for the scale that a few bright pixels do not set."""
    return float(np.percentile(image[::2, ::2], 99.5) or image.max())


def draw_table(title: str, subtitle: str, rows: Sequence[Row], footer_height: int = 0) -> Canvas:
    """Draw rows of like panels. Many rows get smaller tiles, in blocks side by side."""
    first = rows[0].panels
    shape = first[0].values.shape
    side = min(max(*shape, 256), 320) if len(rows) <= MAX_LARGE_ROWS else 144
    height, width = (max(round(side * n / max(shape)), side // 2) for n in shape)
    n_blocks = math.ceil(math.sqrt(len(rows) / MAX_LARGE_ROWS))
    per_block = math.ceil(len(rows) / n_blocks)
    block_width = sum(width + panel.extra_width for panel in first) - GAP + MARGIN
    row_height = height + CAPTION_HEIGHT
    table_top = TITLE_HEIGHT + HEADING_HEIGHT
    canvas = Canvas(
        max(MARGIN + n_blocks * block_width, MIN_WIDTH),
        table_top + per_block * row_height + footer_height + MARGIN,
    )
    canvas.text((MARGIN, 14), " ".join(title.split()), 22)
    canvas.text((MARGIN, 44), subtitle, ink=FAINT)
    for number, row in enumerate(rows):
        block, place = divmod(number, per_block)
        left, upper = MARGIN + block * block_width, table_top + place * row_height
        canvas.text((left, upper + height + 3), row.caption, 13, FAINT)
        for panel in row.panels:
            if place == 0:
                canvas.text((left + width // 2, upper - 7), panel.heading, anchor="ms")
            shades = COLOURS if panel.coloured else GREYS
            canvas.paste((left, upper, width, height), panel.values, panel.top, shades)
            if panel.coloured:
                _draw_scale(canvas, left + width + 4, upper, height, panel.top)
            left += width + panel.extra_width
    return canvas


def _draw_scale(canvas: Canvas, left: int, upper: int, height: int, top: float) -> None:
    ramp = np.broadcast_to(np.linspace(1, 0, height)[:, None], (height, 9))
    canvas.paste((left, upper, 9, height), ramp, 1, COLOURS)
    canvas.text((left + 13, upper), f"{top:.3g}", 12, FAINT, "lt")
    canvas.text((left + 13, upper + height), "0", 12, FAINT, "ls")
