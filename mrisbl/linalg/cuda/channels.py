"""Conversions between complex images and real channels."""

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cuda.launch import Kernel, empty

_split = Kernel(
    "to_channels",
    ("images",),
    ("channels",),
    """
    for (int part = 0; part < 2; part++)
        channels[(2 * item + part) * PIXELS + pixel] = images[2 * thread + part];
    """,
)
_join = Kernel(
    "from_channels",
    ("channels",),
    ("images",),
    """
    for (int part = 0; part < 2; part++)
        images[2 * thread + part] = channels[(2 * item + part) * PIXELS + pixel];
    """,
)


def to_channels(images: Array) -> Array:
    count, grid = images.shape[0], images.shape[1:]
    channels = empty((2 * count, *grid), images, "f")
    _split(count, grid, images, channels)
    return channels


def from_channels(channels: Array) -> Array:
    count, grid = channels.shape[0] // 2, channels.shape[1:]
    images = empty((count, *grid), channels, "F")
    _join(count, grid, channels, images)
    return images
