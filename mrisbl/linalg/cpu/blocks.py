"""Steps on the coefficients of one block of cells, u (parity, channel, band, lane).

`group` and `row` are the offsets of the channels that are correlated, and of one channel's bands.
As tuples, they make the compiler unroll its loops for their lengths.
"""

import numpy as np

from mrisbl.linalg.cpu.banks import Bank, analysed, synthesised
from mrisbl.linalg.cpu.cells import Margins, multiply
from mrisbl.linalg.cpu.lanes import NARROW, add_at, column, dot, put, spaced
from mrisbl.linalg.cpu.lines import part, scratch, zeros


@scratch
def empty_block(n_channels: int, n_bands: int) -> np.ndarray:
    return zeros(2 * n_channels * n_bands * NARROW).reshape(2, n_channels, n_bands, NARROW)


@part
def analyse(u: np.ndarray, planes: np.ndarray, at: int, margins: Margins, bank: Bank) -> None:
    for parity in range(2):
        for channel in range(u.shape[1]):
            patch = column(planes, at + channel * 2 * margins.width, margins.taps[parity])
            _put_channel(u, parity, channel, analysed(bank, patch))


@part
def synthesise(patches: np.ndarray, u: np.ndarray, bank: Bank, row: tuple) -> None:
    for parity in range(2):
        for channel in range(u.shape[1]):
            bands = column(u, (parity * u.shape[1] + channel) * len(row) * NARROW, row)
            _put_channel(patches, parity, channel, synthesised(bank, bands))


@part
def _put_channel(u: np.ndarray, parity: int, channel: int, values: tuple) -> None:
    put(u, (parity * u.shape[1] + channel) * len(values) * NARROW, spaced(values, NARROW), values)


@part
def add_patches(planes: np.ndarray, at: int, margins: Margins, patches: np.ndarray) -> None:
    """Tap by tap: neighbouring taps overlap, and one straight after the other would stall."""
    n_channels, n_taps = patches.shape[1:3]
    for parity in range(2):
        for tap, offset in enumerate(margins.taps[parity]):
            for channel in range(n_channels):
                source = ((parity * n_channels + channel) * n_taps + tap) * NARROW
                values = column(patches, source, (0,))
                add_at(planes, at + channel * 2 * margins.width, (offset,), values)


@part
def read(u: np.ndarray, rows: np.ndarray, block: int) -> None:
    """From a line of coefficients, (image · band, part, parity, cell)."""
    n_channels, n_bands, width = u.shape[1], u.shape[2], rows.shape[3]
    for channel in range(n_channels):
        for band in range(n_bands):
            row = (channel // 2 * n_bands + band) * 2 + channel % 2
            both = column(rows, row * 2 * width + block * NARROW, (0, width))
            put(u, (channel * n_bands + band) * NARROW, (0, u.size // 2), both)


@part
def scale_lone_pixel(u: np.ndarray, pixels: int, block: int, factor: float) -> None:
    """The last cell of an odd line has no odd pixel. Cells beyond it have weights of zero."""
    if pixels % 2 and block == pixels // (2 * NARROW):
        lane = pixels // 2 % NARROW
        for channel in range(u.shape[1]):
            for band in range(u.shape[2]):
                u[0, channel, band, lane] *= factor
                u[1, channel, band, lane] = 0


@part
def mix_bands(out: np.ndarray, u: np.ndarray, field: np.ndarray, block: int, row: tuple) -> None:
    for channel in range(u.shape[1]):
        at, start = channel * len(row) * NARROW, block * len(row) ** 2 * NARROW
        multiply(out, u, at, row, u.size // 2, field, start)


@part
def mix_groups(out: np.ndarray, u: np.ndarray, field: np.ndarray, block: int, group: tuple) -> None:
    n_channels, n_bands = u.shape[1:3]
    for first in range(0, n_channels, len(group)):
        start = (block * n_channels + first) * len(group) * NARROW
        for band in range(n_bands):
            multiply(out, u, (first * n_bands + band) * NARROW, group, u.size // 2, field, start)


@part
def add_products(
    sums: np.ndarray,
    start: int,
    a: np.ndarray,
    b: np.ndarray,
    first: int,
    rows: tuple,
    terms: tuple,
) -> None:
    """Add the lower triangle of a bᵀ for the group at channel `first`, with those two axes."""
    at, gap, step = first * a.shape[2] * NARROW, a.size // 2, rows[1]
    for i in range(len(rows)):
        even, odd = column(a, at + i * step, terms), column(a, at + gap + i * step, terms)
        for j in range(i + 1):
            total = dot(even, column(b, at + j * step, terms))
            total += dot(odd, column(b, at + gap + j * step, terms))
            add_at(sums, start + (i * len(rows) + j) * NARROW, (0,), (total,))
