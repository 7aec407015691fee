"""Kernels for the real channels of complex images."""

import math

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
# A thread has one block of channels at one pixel.
_mix = Kernel(
    "mix_channels",
    ("images", "field"),
    ("out",),
    """
    const float* matrix = field + item * SIZE * SIZE * CELLS + cell_of(pixel);
    const long long first = item * SIZE * PIXELS + 2 * pixel;
    for (int i = 0; i < SIZE; i++) {
        float total = 0;
        for (int j = 0; j < SIZE; j++)
            total += matrix[(i * SIZE + j) * CELLS] * images[first + j / 2 * 2 * PIXELS + j % 2];
        out[first + i / 2 * 2 * PIXELS + i % 2] = total;
    }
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


def mix_channels(images: Array, field: Array) -> Array:
    (rows, size), out = field.shape[:2], empty(images.shape, images)
    cells = math.prod(field.shape[2:])
    _mix(rows // size, images.shape[1:], images, field, out, SIZE=size, CELLS=cells)
    return out
