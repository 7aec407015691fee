"""Linear maps that are applied, never stored."""

import math
from abc import ABC, abstractmethod

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import Array, namespace, squared_magnitude


class Operator(ABC):
    """A linear map between the last axes of arrays. Any axes before them are a batch.

    A map may be linear over the reals only. Its adjoint is then that of Re⟨a, b⟩.
    A subclass sets both shapes and defines `forward` and `adjoint`. `outer @ inner` is a product.
    """

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """From (*batch, *input_shape) to (*batch, *output_shape)."""

    @abstractmethod
    def adjoint(self, y: Array) -> Array:
        """From (*batch, *output_shape) to (*batch, *input_shape)."""

    def normal(self, x: Array) -> Array:
        """The adjoint of the forward map; subclasses replace it where that is faster."""
        return self.adjoint(self.forward(x))

    def __matmul__(self, inner: "Operator") -> "Operator":
        return Product(self, inner)


class Product(Operator):
    """`inner`, then `outer`."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        if inner.output_shape[-len(outer.input_shape) :] != outer.input_shape:
            raise ValueError(f"cannot feed shape {inner.output_shape} into {outer.input_shape}")
        self.outer, self.inner = outer, inner
        self.input_shape = inner.input_shape
        self.output_shape = inner.output_shape[: -len(outer.input_shape)] + outer.output_shape

    def forward(self, x: Array) -> Array:
        return self.outer.forward(self.inner.forward(x))

    def adjoint(self, y: Array) -> Array:
        return self.inner.adjoint(self.outer.adjoint(y))

    def normal(self, x: Array) -> Array:
        return self.inner.adjoint(self.outer.normal(self.inner.forward(x)))


class Adjoint(Operator):
    """An operator run backwards, such as a wavelet synthesis."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.input_shape, self.output_shape = operator.output_shape, operator.input_shape

    def forward(self, x: Array) -> Array:
        return self.operator.adjoint(x)

    def adjoint(self, y: Array) -> Array:
        return self.operator.forward(y)


class Identity(Operator):
    """Leaves arrays of `shape` as they are."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.input_shape = self.output_shape = shape

    def forward(self, x: Array) -> Array:
        return x

    def adjoint(self, y: Array) -> Array:
        return y


class Diagonal(Operator):
    """Multiplication by `weights`, element by element, of arrays of their shape."""

    def __init__(self, weights: Array) -> None:
        self.weights = weights
        self.input_shape = self.output_shape = tuple(weights.shape)

    def forward(self, x: Array) -> Array:
        return x * self.weights

    def adjoint(self, y: Array) -> Array:
        return y * namespace(y).conj(self.weights)

    def normal(self, x: Array) -> Array:
        return x * squared_magnitude(self.weights)


class RealToComplex(Operator):
    """Real arrays of `shape` as complex ones. Applied first, it makes the unknowns real."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.input_shape = self.output_shape = shape

    def forward(self, x: Array) -> Array:
        xp = namespace(x)
        return xp.astype(x, xp.result_type(x.dtype, xp.complex64))

    def adjoint(self, y: Array) -> Array:
        return namespace(y).real(y)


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
