"""Separable filter banks as straight-line code.

The taps are part of a numba type, so the compiler sees them. Once each filter is divided by its
first tap, a cosine bank needs little but additions: a third of the work of its matrix.
"""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from mrisbl.linalg.cpu.lanes import NARROW, intrinsic, narrow
from mrisbl.linalg.stencil import Details

Rows = tuple[tuple[float, ...], ...]


class Bank(types.Type):
    """Of the detail bands: all products of one filter for each axis, but for the first."""

    def __init__(self, banks: tuple[Rows, ...]) -> None:
        self.banks = banks
        super().__init__(f"bank{banks}")

    def factored(self) -> tuple[list[np.ndarray], np.ndarray]:
        """Each axis's filters with a first tap of 1, and the scale that each band then needs."""
        banks = [np.array(bank) for bank in self.banks]
        scales = reduce(np.kron, [bank[:, 0] for bank in banks])
        return [np.round(bank / bank[:, :1], 12) for bank in banks], scales[1:]


@lru_cache(maxsize=16)
def bank_of(details: Details) -> Bank:
    return Bank(tuple(tuple(map(tuple, bank.tolist())) for bank in details.banks))


@intrinsic
def analysed(typing: Any, bank: Any, patch: Any) -> Any:
    """From a column of pixels to one of bands."""
    filters, scales = bank.instance_type.factored()
    kind = types.UniTuple(narrow, len(scales))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bands = _along_each_axis(builder, filters, cgutils.unpack_tuple(builder, arguments[1]))
        return context.make_tuple(builder, kind, _times(builder, np.diag(scales), bands[1:]))

    return kind(bank, patch), emit


@intrinsic
def synthesised(typing: Any, bank: Any, bands: Any) -> Any:
    """The adjoint of `analysed`."""
    filters, scales = bank.instance_type.factored()
    kind = types.UniTuple(narrow, int(np.prod([rows.shape[1] for rows in filters])))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scaled = _times(builder, np.diag(scales), cgutils.unpack_tuple(builder, arguments[1]))
        patch = _along_each_axis(builder, [f.T for f in filters], [narrow.vector(None), *scaled])
        return context.make_tuple(builder, kind, patch)

    return kind(bank, bands), emit


def _along_each_axis(builder: Any, matrices: list[np.ndarray], values: list) -> list:
    """The axis that is done moves from the front to the back."""
    for matrix in matrices:
        rest = len(values) // matrix.shape[1]
        values = [v for k in range(rest) for v in _times(builder, matrix, values[k::rest])]
    return values


def _times(builder: Any, matrix: np.ndarray, values: list) -> list:
    def row_sum(row: list[float]) -> Any:
        terms = [
            builder.fmul(value, narrow.vector([factor] * NARROW), flags=["contract"])
            for factor, value in zip(row, values, strict=True)
            if factor
        ]
        return reduce(lambda a, b: builder.fadd(a, b, flags=["contract", "nsz"]), terms)

    return [row_sum(row) for row in matrix.tolist()]
