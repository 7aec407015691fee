"""HDF5 keeps variable-length data in heaps, and loops for ever on one with a zeroed block."""

import struct
from collections.abc import Iterable
from typing import IO

from mrisbl.errors import DataError

ENTRY = struct.Struct("<H6xQ")  # an object's index and size; a heap's own header is as long


def check_heaps(file: IO[bytes], addresses: Iterable[int]) -> None:
    """Step through each heap as HDF5 would. Index 0 is free space, whose size has the entry's."""
    for start in addresses:
        file.seek(start)
        header = file.read(ENTRY.size)
        at, end = start + ENTRY.size, start + ENTRY.unpack(header)[1]
        is_sound = header.startswith(b"GCOL")
        while is_sound and at + ENTRY.size <= end:
            file.seek(at)
            index, size = ENTRY.unpack(file.read(ENTRY.size))
            step = ENTRY.size + size + -size % 8 if index else size
            at += step
            is_sound = step > 0 and at <= end
        if not is_sound:
            raise DataError(f"damaged after byte {start:,}; copy it again")
