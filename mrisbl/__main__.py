"""The start of a `mrisbl` process."""

import gc
import os


def start() -> None:
    # Our own threads fill the cores, and BLAS's would spin beside them from the moment it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Scanning them costs a tenth of a short run.
    gc.set_threshold(200_000)
    from mrisbl.cli.main import main
    from mrisbl.run.heap import keep_freed_memory

    keep_freed_memory()
    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
