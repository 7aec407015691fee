"""Multiplication by coil sensitivities."""

from collections.abc import Sequence

from mrisbl.linalg.arrays import Array, namespace, squared_magnitude
from mrisbl.linalg.dispatch import accelerated
from mrisbl.linalg.operator import Operator


class CoilMaps(Operator):
    """From an image to the (coil, *grid) images that the coils see."""

    def __init__(self, maps: Array) -> None:
        self.maps = maps
        self.input_shape, self.output_shape = tuple(maps.shape[1:]), tuple(maps.shape)
        self.energy = namespace(maps).sum(squared_magnitude(maps), axis=0)

    @property
    def sets(self) -> Sequence["CoilMaps"]:
        return [self]

    def mixed(self, matrix: Array) -> "CoilMaps":
        """The maps of the coils that the rows of `matrix` combine."""
        return CoilMaps(namespace(matrix).tensordot(matrix, self.maps, axes=1))

    def forward(self, x: Array) -> Array:
        return spread(x, self.maps)

    def adjoint(self, y: Array) -> Array:
        return combine(y, self.maps)

    def normal(self, x: Array) -> Array:
        return x * self.energy


class CoilMapSets(Operator):
    """From (set, *grid) images that overlap, as tissue that folds over does, to coil images."""

    def __init__(self, sets: Sequence[CoilMaps]) -> None:
        self.sets = sets
        self.input_shape = (len(sets), *sets[0].input_shape)
        self.output_shape = sets[0].output_shape

    def mixed(self, matrix: Array) -> "CoilMapSets":
        return CoilMapSets([maps.mixed(matrix) for maps in self.sets])

    def forward(self, x: Array) -> Array:
        first, *others = namespace(x).unstack(x, axis=-len(self.input_shape))
        total = self.sets[0].forward(first)
        for maps, image in zip(self.sets[1:], others, strict=True):
            total += maps.forward(image)
        return total

    def adjoint(self, y: Array) -> Array:
        images = [maps.adjoint(y) for maps in self.sets]
        return namespace(y).stack(images, axis=-len(self.input_shape))


@accelerated
def spread(x: Array, maps: Array) -> Array:
    return namespace(x).expand_dims(x, axis=-maps.ndim) * maps


@accelerated
def combine(images: Array, maps: Array) -> Array:
    xp = namespace(images)
    return xp.sum(images * xp.conj(maps), axis=-maps.ndim)
