"""Several filter banks as one."""

import itertools
from collections.abc import Sequence

import numpy as np

from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.operator import Operator


class JoinedBands(Operator):
    """The bands, (band, *shape), of each transform in turn."""

    def __init__(self, transforms: Sequence[Operator]) -> None:
        self.transforms, self.input_shape = transforms, transforms[0].input_shape
        edges = np.cumsum([0, *(one.output_shape[0] for one in transforms)]).tolist()
        self.output_shape = (edges[-1], *self.input_shape)
        grid = (slice(None),) * len(self.input_shape)
        self.places = [(..., slice(*pair), *grid) for pair in itertools.pairwise(edges)]

    def forward(self, x: Array) -> Array:
        bands = [transform.forward(x) for transform in self.transforms]
        return namespace(x).concat(bands, axis=-len(self.output_shape))

    def adjoint(self, y: Array) -> Array:
        pairs = zip(self.transforms, self.places, strict=True)
        return sum(transform.adjoint(y[place]) for transform, place in pairs)
