"""The start of a `mrisbl` process."""

import ctypes
import gc
import os
import sys

# Options of glibc's `mallopt`, with their numbers and values. Without them it returns freed arrays
# to the system, and taking them back page by page costs a tenth of a run.
KEEP_FREED_MEMORY = {
    "M_TRIM_THRESHOLD": (-1, 1 << 29),
    "M_MMAP_THRESHOLD": (-3, 1 << 25),
    "M_ARENA_MAX": (-8, 1),
}


def start() -> None:
    # Our own threads fill the cores, and BLAS's would spin beside them from the moment it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Scanning them costs a tenth of a short run.
    gc.set_threshold(200_000)
    if sys.platform == "linux":
        for option in KEEP_FREED_MEMORY.values():
            ctypes.CDLL(None).mallopt(*option)
    from mrisbl.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
