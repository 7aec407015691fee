"""What all pictures share: the PNG file, and the table of images with a row for each contrast.

Every run draws such a table, so its images stand straight on the figure: axes take far longer.
"""

from __future__ import annotations

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, FAINT, BACKGROUND, ALARM = "0.94", "0.66", "0.09", "tomato"

MOST_LARGE_ROWS = 6
LINE_LENGTH = 105  # characters

# All in pixels.
MARGIN, GAP = 20, 6
HEADER_HEIGHT, CAPTION_HEIGHT, LINE_HEIGHT, PLOT_HEIGHT = 96, 24, 20, 120
COLOUR_BAR_WIDTH, SCALE_WIDTH = 9, 70
LEAST_WIDTH = 760


@dataclass(frozen=True)
class Panel:
    heading: str
    values: np.ndarray  # 2-D
    top: float = 1.0  # the value shown brightest
    coloured: bool = False  # in colour, beside a labelled scale


@dataclass(frozen=True)
class Row:
    caption: str
    panels: Sequence[Panel]


@contextmanager
def picture(
    destination: Path | BinaryIO, width: float, height: float, **options: Any
) -> Iterator[Figure]:
    """A figure of so many pixels, saved as a PNG afterwards, whatever the user's matplotlibrc."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rc("text", parse_math=False)  # a file's name may hold dollar signs
        matplotlib.rc("text", hinting="no_hinting")  # a third quicker
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width / 100, height / 100), dpi=100, **options)
        canvas = FigureCanvasAgg(figure)
        yield figure
        canvas.print_png(destination, pil_kwargs={"compress_level": 1})


def draw_table(
    destination: Path | BinaryIO,
    title: str,
    subtitle: str,
    rows: Sequence[Row],
    remarks: Sequence[tuple[str, str]] = (),
    plot: Callable[[Axes], None] | None = None,
) -> None:
    """Rows of like panels, then `remarks`, each with its colour, then what `plot` draws.

    Many rows get small tiles, in blocks side by side.
    """
    lines = [(line, ink) for text, ink in remarks for line in textwrap.wrap(text, LINE_LENGTH)]
    footer_top = MARGIN + LINE_HEIGHT * len(lines) + PLOT_HEIGHT * bool(plot)
    shape = rows[0].panels[0].values.shape
    side = min(max(*shape, 256), 320) if len(rows) <= MOST_LARGE_ROWS else 144
    height, width = (max(round(side * n / max(shape)), side // 2) for n in shape)
    steps = [width + GAP + SCALE_WIDTH * panel.coloured for panel in rows[0].panels]
    n_blocks = math.ceil(math.sqrt(len(rows) / MOST_LARGE_ROWS))
    per_block = math.ceil(len(rows) / n_blocks)
    block_width, row_height = sum(steps) - GAP + MARGIN, height + CAPTION_HEIGHT
    table_top = footer_top + per_block * row_height
    size = max(MARGIN + n_blocks * block_width, LEAST_WIDTH), table_top + HEADER_HEIGHT
    with picture(destination, *size, facecolor=BACKGROUND) as figure:
        _write(figure, MARGIN, table_top + 60, title, size=16)
        _write(figure, MARGIN, table_top + 36, subtitle, color=FAINT)
        for number, row in enumerate(rows):
            block, place = divmod(number, per_block)
            left, bottom = MARGIN + block * block_width, table_top - place * row_height - height
            _write(figure, left, bottom - 16, row.caption, color=FAINT)
            for panel, step in zip(row.panels, steps, strict=True):
                if place == 0:
                    _write(figure, left + width / 2, table_top + 7, panel.heading, ha="center")
                _draw_panel(figure, panel, left, bottom, width, height)
                left += step
        for number, (line, ink) in enumerate(lines, 1):
            _write(figure, MARGIN, footer_top - LINE_HEIGHT * number, line, color=ink)
        if plot:
            box = 3.5 * MARGIN, 1.5 * MARGIN, size[0] - 4.5 * MARGIN, PLOT_HEIGHT - 1.5 * MARGIN
            plot(figure.add_axes(tuple(np.divide(box, size * 2)), frameon=False))


def printable(text: object) -> str:
    """A file's name may hold line breaks, and bytes that are no characters."""
    return " ".join(str(text).encode(errors="replace").decode().split())


def middle_plane(image: np.ndarray) -> np.ndarray:
    return image[len(image) // 2] if image.ndim == 3 else image


def bright_level(image: np.ndarray) -> float:
    """A top for the scale that neither a few bright pixels nor infinite ones set."""
    finite = np.where(np.isfinite(image), image, 0)
    return float(np.percentile(finite[::2, ::2], 99.5) or finite.max())


def _write(figure: Figure, x: float, y: float, text: str, **style: Any) -> None:
    """One line, placed in pixels from the lower left corner."""
    figure.text(x, y, printable(text), transform=None, **{"color": INK, "size": 9, **style})


def _draw_panel(
    figure: Figure, panel: Panel, left: float, bottom: float, width: float, height: float
) -> None:
    """As large as fits, with square pixels. Infinite values show as the brightest."""
    from matplotlib.colors import Normalize
    from matplotlib.image import BboxImage
    from matplotlib.transforms import Bbox

    def show(values: np.ndarray, box: Bbox) -> None:
        colours = "inferno" if panel.coloured else "gray"
        image = BboxImage(box, cmap=colours, norm=Normalize(0, 1), interpolation_stage="data")
        image.set_data(values)
        figure.add_artist(image)

    box = Bbox.from_bounds(left, bottom, width, height)
    n_rows, n_columns = panel.values.shape
    shades = np.nan_to_num(panel.values / np.float32(panel.top or 1)).clip(0, 1)
    show(shades, box.shrunk_to_aspect(n_rows / n_columns).anchored("C", box))
    if panel.coloured:
        bar = Bbox.from_bounds(box.x1 + 4, bottom, COLOUR_BAR_WIDTH, height)
        show(np.linspace(1, 0, round(height))[:, None], bar)
        top = "infinite" if np.isinf(panel.values).all() else f"{panel.top:.3g}"
        _write(figure, bar.x1 + 4, box.y1 - 10, top, color=FAINT)
        _write(figure, bar.x1 + 4, bottom, "0", color=FAINT)
