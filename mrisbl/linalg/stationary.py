"""Undecimated filter banks: the stationary wavelet transform, and several banks as one."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np

from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.operator import Operator
from mrisbl.linalg.stencil import Details, Stencil

# An orthonormal bank, (filter, tap) with the low-pass first, or one such bank for each axis.
Filters = np.ndarray | Sequence[np.ndarray]


def cosine_filters(size: int) -> np.ndarray:
    """The orthonormal DCT of `size` points as a filter bank. Size 2 is the Haar wavelet."""
    rows = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class Level:
    """One split of an image into a low-pass band and detail bands, keeping its energy."""

    def __init__(
        self, shape: tuple[int, ...], filters: Filters, dilation: int | np.ndarray
    ) -> None:
        banks = [filters] * len(shape) if isinstance(filters, np.ndarray) else filters
        banks = [bank / np.sqrt(len(bank)) for bank in banks]
        steps = np.array(list(np.ndindex(*(bank.shape[1] for bank in banks)))) * dilation
        # Centred, so that the bands of all levels line up.
        offsets = steps - steps.max(0) // 2
        self.details = Details(shape, offsets, banks)
        self._mean = Stencil(shape, offsets, reduce(np.kron, [bank[:1] for bank in banks]))
        self.n_bands = len(self.details.taps)
        self.next_dilation = dilation * np.array([len(bank) for bank in banks])
        # Coefficients here for each one that a decimated transform would have.
        self.redundancy = int(self.next_dilation.prod())

    def lowpass(self, x: Array) -> Array:
        return namespace(x).squeeze(self._mean.forward(x), axis=-len(self._mean.output_shape))

    def lowpass_adjoint(self, x: Array) -> Array:
        return self._mean.adjoint(namespace(x).expand_dims(x, axis=-len(self._mean.output_shape)))


class StationaryWavelet(Operator):
    """The periodic detail bands (band, *shape) of all levels, finest first.

    Each level has its own filters. With the last low-pass band, which is left out, the bands are
    a tight frame.
    """

    def __init__(self, shape: tuple[int, ...], filters: Sequence[Filters]) -> None:
        self.levels: list[Level] = []
        for banks in filters:
            self.levels.append(
                Level(shape, banks, self.levels[-1].next_dilation if self.levels else 1)
            )
        self.input_shape = shape
        self.output_shape = (sum(level.n_bands for level in self.levels), *shape)

    def pyramid(self, x: Array) -> list[Array]:
        """The image that each level splits."""
        images = [x]
        for level in self.levels[:-1]:
            images.append(level.lowpass(images[-1]))
        return images

    def collapse(self, images: Sequence[Array]) -> Array:
        """The adjoint of `pyramid`."""
        x = images[-1]
        for level, image in zip(self.levels[-2::-1], images[-2::-1], strict=True):
            x = image + level.lowpass_adjoint(x)
        return x

    def split(self, x: Array) -> list[Array]:
        """The detail bands, level by level."""
        pairs = zip(self.levels, self.pyramid(x), strict=True)
        return [level.details.forward(image) for level, image in pairs]

    def merge(self, bands: Sequence[Array]) -> Array:
        """The adjoint of `split`."""
        pairs = zip(self.levels, bands, strict=True)
        return self.collapse([level.details.adjoint(details) for level, details in pairs])

    def forward(self, x: Array) -> Array:
        return namespace(x).concat(self.split(x), axis=-len(self.output_shape))

    def adjoint(self, y: Array) -> Array:
        return self.merge(self.by_level(y))

    def by_level(self, bands: Array) -> list[Array]:
        places = band_places([level.n_bands for level in self.levels], len(self.input_shape))
        return [bands[place] for place in places]

    def normal(self, x: Array) -> Array:
        """All but the last low-pass band, as the frame is tight."""
        coarse = x
        for level in self.levels:
            coarse = level.lowpass(coarse)
        for level in reversed(self.levels):
            coarse = level.lowpass_adjoint(coarse)
        return x - coarse


def band_places(counts: Sequence[int], ndim: int) -> list[tuple]:
    """Where runs of `counts` bands lie in (..., band, *grid), for a grid of `ndim` axes."""
    edges, grid = [0, *itertools.accumulate(counts)], (slice(None),) * ndim
    return [(..., slice(*pair), *grid) for pair in itertools.pairwise(edges)]


class JoinedBands(Operator):
    """The bands, (band, *shape), of each transform in turn."""

    def __init__(self, transforms: Sequence[Operator]) -> None:
        self.transforms, self.input_shape = transforms, transforms[0].input_shape
        counts = [one.output_shape[0] for one in transforms]
        self.output_shape = (sum(counts), *self.input_shape)
        self.places = band_places(counts, len(self.input_shape))

    def forward(self, x: Array) -> Array:
        bands = [transform.forward(x) for transform in self.transforms]
        return namespace(x).concat(bands, axis=-len(self.output_shape))

    def adjoint(self, y: Array) -> Array:
        pairs = zip(self.transforms, self.places, strict=True)
        return sum(transform.adjoint(y[place]) for transform, place in pairs)
