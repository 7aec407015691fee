"""The largest inputs that are accepted, so that a small file cannot declare a vast array."""

import math
from collections.abc import Mapping

from mrisbl.errors import DataError
from mrisbl.scan import STACK_AXES

MAX_AXIS = 8192
MAX_COILS = 1024
MAX_CONTRASTS = 1024
MAX_UNITS = 1 << 20
MAX_SAMPLES = 1 << 32  # in one unit of work, or in one array that is read whole
MAX_READOUTS = 1 << 25
OTHER_AXES = {"coil": MAX_COILS, "contrast": MAX_CONTRASTS, "shot": 1 << 22, "sample": 1 << 26}
MAX_VALUE = 1e30  # it and its inverse leave room in single precision
MAX_TEXT_BYTES = 1 << 24
MAX_TABLE_BYTES = 1 << 27
MAX_FEATURES = 1 << 24
# An array may be this many times larger than the bytes that hold it, once it is large at all.
MAX_EXPANSION = 2000
SMALL_BYTES = 1 << 28


def _spelled(count: int) -> str:
    return f"{count:,}" if count < 10**18 else "more than 10¹⁸"


def check_limit(what: str, value: int, limit: int) -> None:
    if value > limit:
        raise DataError(f"declares {_spelled(value)} {what}, over the limit of {limit:,}")


def check_backed(declared_bytes: int, stored_bytes: int) -> None:
    if declared_bytes > max(SMALL_BYTES, MAX_EXPANSION * stored_bytes):
        raise DataError(
            f"declares {_spelled(declared_bytes)} bytes of data but holds {stored_bytes:,}; "
            "it is damaged or was never filled"
        )


def check_sizes(sizes: Mapping[str, int]) -> None:
    for axis, size in sizes.items():
        if size < 1:
            raise DataError(f"its {axis} axis is empty")
        limit = OTHER_AXES.get(axis, MAX_AXIS)
        check_limit(f"entries on the {axis} axis", size, limit)
    units = math.prod(sizes.get(axis, 1) for axis in STACK_AXES)
    check_limit("slices in all", units, MAX_UNITS)
    check_limit("samples in one slice or volume", math.prod(sizes.values()) // units, MAX_SAMPLES)


def check_length(held_bytes: int, needed_bytes: int) -> None:
    if held_bytes < needed_bytes:
        raise DataError(
            f"truncated: it holds {held_bytes:,} of {needed_bytes:,} bytes; copy it again"
        )
