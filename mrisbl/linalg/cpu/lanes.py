"""Numba types for neighbouring values that are held in vector registers.

Kernels written with them read like scalar code. They run several times faster than loops that the
compiler vectorises by itself, which send every partial sum through memory.

Nothing here checks bounds. Arrays are C-ordered float32, padded to whole vectors. A place is
a row and a column, or one number that counts floats from the start of an array of any shape.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Callers leave out the first argument, which a type checker cannot know.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

LANES = 64  # of one sum: enough to keep the arithmetic units busy
NARROW = 16  # of each value in a column, all of which should fit in registers


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"lanes{width}")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
wide, narrow = Lanes(LANES), Lanes(NARROW)


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any, kind: Lanes) -> Any:
    """For arguments that begin with an array and a place: from a further offset to its address."""
    array_kind, place_kind = signature.args[:2]
    array = context.make_array(array_kind)(context, builder, arguments[0])
    if isinstance(place_kind, types.Integer):
        start = builder.gep(array.data, [arguments[1]])
    else:
        index = context.cast(builder, arguments[1], place_kind, types.UniTuple(types.intp, 2))
        position = cgutils.unpack_tuple(builder, index)
        start = cgutils.get_item_pointer(context, builder, array_kind, array, position)
    return lambda offset: builder.bitcast(builder.gep(start, [offset]), kind.vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _addresses(context, builder, signature, arguments, wide)
        return builder.load(address(cgutils.intp_t(0)), align=4)

    return wide(array, place), emit


@intrinsic
def store(typing: Any, array: Any, place: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _addresses(context, builder, signature, arguments, values)
        builder.store(arguments[2], address(cgutils.intp_t(0)), align=4)

    return types.none(array, place, values), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(wide.vector(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return wide(types.float32), emit


@intrinsic
def column(typing: Any, array: Any, place: Any, offsets: Any) -> Any:
    """A tuple of narrow vectors. `offsets` is a tuple too, so the compiler knows its length."""
    kind = types.UniTuple(narrow, len(offsets))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _addresses(context, builder, signature, arguments, narrow)
        addresses = map(address, cgutils.unpack_tuple(builder, arguments[2]))
        return context.make_tuple(builder, kind, [builder.load(a, align=4) for a in addresses])

    return kind(array, place, offsets), emit


@intrinsic
def spaced(typing: Any, like: Any, step: Any) -> Any:
    """As many offsets as the tuple `like` has elements, `step` apart."""
    kind = types.UniTuple(types.intp, len(like))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offsets = [builder.mul(arguments[1], cgutils.intp_t(k)) for k in range(len(like))]
        return context.make_tuple(builder, kind, offsets)

    return kind(like, types.intp), emit


def _column_writer(adding: bool) -> Any:
    def write(typing: Any, array: Any, place: Any, offsets: Any, values: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = _addresses(context, builder, signature, arguments, narrow)
            pairs = zip(*(cgutils.unpack_tuple(builder, a) for a in arguments[2:]), strict=True)
            for offset, value in pairs:
                if adding:
                    earlier = builder.load(address(offset), align=4)
                    value = builder.fadd(earlier, value, flags=["fast"])
                builder.store(value, address(offset), align=4)

        return types.none(array, place, offsets, values), emit

    return intrinsic(write)


put, add_at = _column_writer(adding=False), _column_writer(adding=True)


@intrinsic
def dot(typing: Any, a: Any, b: Any) -> Any:
    """Of two columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, values) for values in arguments), strict=True)
        terms = [builder.fmul(*pair, flags=["fast"]) for pair in pairs]
        return reduce(partial(builder.fadd, flags=["fast"]), terms)

    return narrow(a, b), emit


def _define(operations: list[Callable[..., Any]], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["fast"])

        return a(a, a), emit

    for operation in operations:
        overload(operation)(
            lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None
        )


_define([operator.add, operator.iadd], "fadd")
_define([operator.mul], "fmul")
