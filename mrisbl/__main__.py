"""The start of a `mrisbl` process."""

import ctypes
import gc
import os
import sys

# Options of glibc's `mallopt`, and their bytes. Otherwise it returns each freed array to the
# system, and the page faults of taking it back stall all threads: a tenth of a run on two cores.
KEEP_FREED_MEMORY = {
    "M_TRIM_THRESHOLD": (-1, 1 << 28),
    "M_TOP_PAD": (-2, 1 << 26),
    "M_MMAP_THRESHOLD": (-3, 1 << 25),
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
