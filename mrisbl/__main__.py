"""The start of a `mrisbl` process."""

import os


def start() -> None:
    # Workers fill the cores, and BLAS's threads would spin beside them from the moment it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # After a signal, the workers' resource tracker cleans up. It need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    from mrisbl.cli.main import main
    from mrisbl.cli.process import guard_streams

    guard_streams()
    main()


if __name__ == "__main__":
    start()
