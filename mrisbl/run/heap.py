"""The C library's allocator, set up for a process that makes and drops large arrays."""

import ctypes
import sys

# Options of glibc's `mallopt`, with their numbers and values.
OPTIONS = {
    "M_TRIM_THRESHOLD": (-1, 1 << 29),
    "M_MMAP_THRESHOLD": (-3, 1 << 25),
    "M_ARENA_MAX": (-8, 1),
}


def keep_freed_memory() -> None:
    """Or else it goes back to the system, and taking it again costs a tenth of a run."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        for option in OPTIONS.values():
            library.mallopt(*option)
