"""A change of shape as an operator."""

import math

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.operator import Operator


class Reshape(Operator):
    """The same elements in another shape, for instance to give groups an axis of their own."""

    def __init__(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> None:
        if math.prod(input_shape) != math.prod(output_shape):
            raise UsageError(f"cannot reshape {input_shape} to {output_shape}")
        self.input_shape, self.output_shape = input_shape, output_shape

    def forward(self, x: Array) -> Array:
        return namespace(x).reshape(x, x.shape[: -len(self.input_shape)] + self.output_shape)

    def adjoint(self, y: Array) -> Array:
        return namespace(y).reshape(y, y.shape[: -len(self.output_shape)] + self.input_shape)
