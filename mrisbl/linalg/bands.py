"""Several filter banks as one."""

import itertools
from collections.abc import Sequence

from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.operator import Operator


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
