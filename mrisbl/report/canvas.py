"""A picture drawn with Pillow alone, because importing a plotting library takes too long.

It has one byte a pixel, which encodes three times faster than RGB: greys first, then colours.
"""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

GREYS = range(160)
COLOURS = range(160, 256)
BACKGROUND, RULE, FAINT, INK, ACCENT = 14, 42, 105, 150, 232
# Dark to bright, so that the scale also reads in grey.
HEAT = ((0, 0, 6), (62, 14, 104), (150, 38, 104), (226, 84, 54), (251, 168, 20), (252, 252, 176))

Box = tuple[int, int, int, int]  # left, top, width, height


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("L", (width, height), BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)
        self._fonts: dict[int, ImageFont.FreeTypeFont | ImageFont.ImageFont] = {}

    def text(
        self, at: tuple[float, float], text: str, size: int = 14, ink: int = INK, anchor: str = "la"
    ) -> None:
        """Write on grey; the edges of letters would take wrong shades on colour."""
        if size not in self._fonts:
            self._fonts[size] = ImageFont.load_default(size)
        self.draw.text(at, text, ink, self._fonts[size], anchor)

    def paste(self, box: Box, values: np.ndarray, top: float, shades: range) -> None:
        """Show a 2-D array from 0 to `top`, as large as fits the box, with square pixels."""
        left, upper, width, height = box
        scaled = np.nan_to_num(values / np.float32(top or 1)).clip(0, 1)
        tile = Image.fromarray((scaled * (len(shades) - 1) + shades[0] + 0.5).astype(np.uint8))
        zoom = min(width / tile.width, height / tile.height)
        size = max(round(tile.width * zoom), 1), max(round(tile.height * zoom), 1)
        sharp = values.dtype == bool
        tile = tile.resize(size, Image.Resampling.BOX if sharp else Image.Resampling.BILINEAR)
        self.image.paste(tile, (left + (width - size[0]) // 2, upper + (height - size[1]) // 2))

    def save(self, destination: Path | BinaryIO) -> None:
        picture = self.image.copy()
        picture.putpalette(_palette().tobytes())
        picture.save(destination, "png", compress_level=1)


def _palette() -> np.ndarray:
    greys = np.linspace((0, 0, 0), (255, 255, 255), len(GREYS))
    stops = np.linspace(0, len(HEAT) - 1, len(COLOURS))
    colours = [np.interp(stops, range(len(HEAT)), channel) for channel in zip(*HEAT, strict=True)]
    return np.vstack([greys, np.transpose(colours)]).round().astype(np.uint8)
