"""A numba type for LANES neighbouring pixels, held in vector registers.

Kernels written with it read like scalar code. They run several times faster than loops that the
compiler vectorises by itself, which send every partial sum through memory.

Nothing here checks bounds: arrays are C-ordered float32, padded to whole blocks by `lines.padded`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Callers leave out the first argument, which a type checker cannot know.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

LANES = 64
VECTOR = ir.VectorType(ir.FloatType(), LANES)


class LanesType(types.Type):
    pass


lanes = LanesType("lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], index_kind, types.UniTuple(types.intp, kind.ndim))
    position = cgutils.unpack_tuple(builder, index)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, position)
    return builder.bitcast(pointer, vector.as_pointer())


def _pick(builder: Any, vector: Any, positions: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(positions))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` and the pixels after it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, VECTOR), align=4)

    return lanes(array, index), emit


@intrinsic
def load_doubled(typing: Any, array: Any, index: Any) -> Any:
    """Half as many pixels, each twice."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), LANES // 2)
        values = builder.load(_address(context, builder, signature, arguments, half), align=4)
        return _pick(builder, values, [lane // 2 for lane in range(LANES)])

    return lanes(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, VECTOR)
        builder.store(arguments[2], address, align=4)

    return types.none(array, index, lanes), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return _pick(builder, first, [0] * LANES)

    return lanes(types.float32), emit


def _define(operations: list[Callable[..., Any]], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["fast"])

        return lanes(lanes, lanes), emit

    for operation in operations:
        overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == lanes else None)


_define([operator.add, operator.iadd], "fadd")
_define([operator.mul], "fmul")
