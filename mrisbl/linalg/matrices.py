"""Operators made of matrices, or of one operator for each task."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from mrisbl.errors import DataError, UsageError
from mrisbl.linalg.arrays import inner, leading, standard_normal
from mrisbl.linalg.operator import Operator

ENERGY_PROBES = 4


class Matrix(Operator):
    """A dense array, a SciPy sparse matrix or a SciPy `LinearOperator`, in double precision.

    A matrix (rows, columns) takes vectors (columns,) to (rows,).
    """

    def __init__(self, matrix: Any) -> None:
        if not isinstance(matrix, LinearOperator):
            sparse = scipy.sparse.issparse(matrix)
            matrix = scipy.sparse.csr_array(matrix) if sparse else np.asarray(matrix)
            if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
                raise UsageError("a matrix must hold numbers along two axes, rows and columns")
            matrix = matrix.astype(np.result_type(matrix.dtype, np.float64), copy=False)
            entries = matrix.data if sparse else matrix.ravel("K")
            if not np.isfinite(np.vdot(entries, entries)):  # needs no array of flags
                raise DataError("the matrix holds NaN or infinity")
        self.matrix = matrix
        self.output_shape, self.input_shape = matrix.shape[:1], matrix.shape[1:]

    def forward(self, x: np.ndarray) -> np.ndarray:
        return _apply(self.matrix, x)

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        # Conjugating the vectors spares a copy of the matrix.
        return _apply(self.matrix.T, y.conj()).conj()


def _apply(matrix: Any, x: np.ndarray) -> np.ndarray:
    rows = x.reshape(-1, x.shape[-1])
    if isinstance(matrix, np.ndarray):
        products = rows @ matrix.T
    elif isinstance(matrix, LinearOperator):
        # Its batches reach `matvec` as columns (n, 1), which people's functions seldom expect.
        products = np.array([matrix @ row for row in rows])
    else:
        products = np.ascontiguousarray((matrix @ rows.T).T)
    return products.reshape(*x.shape[:-1], -1)


class PerTask(Operator):
    """Each operator acts on its own index of the last batch axis.

    Their outputs may differ in size, so each is flattened and padded with zeros to the longest.
    """

    def __init__(self, operators: Sequence[Operator]) -> None:
        if len({operator.input_shape for operator in operators}) != 1:
            raise UsageError("the operators of all tasks must have one input shape")
        self.operators = operators
        self.sizes = [math.prod(operator.output_shape) for operator in operators]
        self.input_shape, self.output_shape = operators[0].input_shape, (max(self.sizes),)
        self.task_axis = -len(self.input_shape) - 1

    def pack(self, outputs: Sequence[np.ndarray], batch: tuple[int, ...] = ()) -> np.ndarray:
        packed = np.zeros((*batch, len(outputs), *self.output_shape), np.result_type(*outputs))
        for task, (output, size) in enumerate(zip(outputs, self.sizes, strict=True)):
            packed[..., task, :size] = output.reshape(*batch, size)
        return packed

    def forward(self, x: np.ndarray) -> np.ndarray:
        pairs = zip(self.operators, np.unstack(x, axis=self.task_axis), strict=True)
        return self.pack([op.forward(part) for op, part in pairs], x.shape[: self.task_axis])

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        parts = [
            op.adjoint(y[..., task, :size].reshape(*y.shape[:-2], *op.output_shape))
            for task, (op, size) in enumerate(zip(self.operators, self.sizes, strict=True))
        ]
        return np.stack(parts, axis=self.task_axis)


def column_energies(operator: Operator, like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Squared column norms, to broadcast against unknowns `like`, (task, ...).

    They are exact for stored matrices. Any other operator gets an estimate of their mean.
    """
    if isinstance(operator, PerTask):
        parts = [column_energies(part, like[:1], rng) for part in operator.operators]
        return np.concatenate(np.broadcast_arrays(*parts))
    matrix = operator.matrix if isinstance(operator, Matrix) else None
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->j", matrix.conj(), matrix).real[None]
    if isinstance(matrix, scipy.sparse.csr_array):
        return (abs(matrix) ** 2).sum(axis=0)[None]
    probes = standard_normal(rng, (ENERGY_PROBES, *operator.input_shape), like)
    images = operator.forward(probes)
    return leading(inner(images, images).sum() / inner(probes, probes).sum(), like)
