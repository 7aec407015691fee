"""Periodic filters with a few taps, in any number of dimensions."""

import math
from functools import reduce

import numpy as np

from mrisbl.linalg.arrays import Array, namespace, spatial_axes
from mrisbl.linalg.dispatch import accelerated
from mrisbl.linalg.operator import Operator

GAUSSIAN_REACH = 2.5  # standard deviations


class Stencil(Operator):
    """A bank of filters: band k at pixel p is Σ_j taps[k, j] · x[p + offsets[j]]."""

    def __init__(self, shape: tuple[int, ...], offsets: np.ndarray, taps: np.ndarray) -> None:
        self.input_shape, self.output_shape = shape, (len(taps), *shape)
        self.offsets, self.taps = offsets, taps

    def forward(self, x: Array) -> Array:
        return analyse(x, self.offsets, self.taps)

    def adjoint(self, y: Array) -> Array:
        return synthesise(y, self.offsets, self.taps)


class Details(Stencil):
    """All products of one filter for each axis, except that of the first filters, the low-pass."""

    def __init__(
        self, shape: tuple[int, ...], offsets: np.ndarray, banks: list[np.ndarray]
    ) -> None:
        super().__init__(shape, offsets, reduce(np.kron, banks)[1:])
        self.banks = banks


@accelerated
def analyse(x: Array, offsets: np.ndarray, taps: np.ndarray) -> Array:
    xp, axes = namespace(x), spatial_axes(offsets.shape[1])
    shifted = [xp.roll(x, tuple(shift), axis=axes) for shift in (-offsets).tolist()]
    bands = [sum(t * s for t, s in zip(band, shifted, strict=True)) for band in taps.tolist()]
    return xp.stack(bands, axis=-len(axes) - 1)


@accelerated
def synthesise(y: Array, offsets: np.ndarray, taps: np.ndarray) -> Array:
    xp, axes = namespace(y), spatial_axes(offsets.shape[1])
    bands = xp.unstack(y, axis=-len(axes) - 1)
    return sum(
        xp.roll(sum(t * b for t, b in zip(column, bands, strict=True)), tuple(shift), axis=axes)
        for shift, column in zip(offsets.tolist(), taps.T.tolist(), strict=True)
    )


@accelerated
def smooth(x: Array, offsets: np.ndarray, taps: np.ndarray, ndim: int) -> Array:
    """Apply one filter, Σ_j taps[j] · x[p + offsets[j]], along each of the last `ndim` axes."""
    xp = namespace(x)
    for axis in spatial_axes(ndim):
        pairs = zip(offsets.tolist(), taps.tolist(), strict=True)
        x = sum(tap * xp.roll(x, -offset, axis=axis) for offset, tap in pairs)
    return x


def blur(x: Array, width: float, ndim: int) -> Array:
    """A periodic Gaussian filter with a standard deviation of `width` pixels."""
    reach = math.ceil(GAUSSIAN_REACH * width)
    offsets = np.arange(-reach, reach + 1)
    taps = np.exp(-0.5 * (offsets / width) ** 2)
    return smooth(x, offsets, taps / taps.sum(), ndim)


class Differences(Stencil):
    """Periodic finite differences x[p + step] − x[p], with one band for each axis."""

    def __init__(self, shape: tuple[int, ...], step: int = 1) -> None:
        axes = np.eye(len(shape), dtype=int)
        offsets = np.vstack([0 * axes[0], step * axes])
        super().__init__(shape, offsets, np.hstack([-np.ones((len(shape), 1)), axes]))
