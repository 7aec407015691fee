"""Units on the workers of a Dask cluster that someone else started. Each reads its own data."""

import functools
import logging
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace

from mrisbl.errors import MrisblError, UsageError
from mrisbl.run.failures import StoppedError
from mrisbl.run.plan import Plan, Solved
from mrisbl.run.request import Job
from mrisbl.run.slabs import Slab
from mrisbl.run.solving import plan_job, solve_unit
from mrisbl.run.store.identity import Stamps
from mrisbl.run.units import Unit
from mrisbl.run.workers import run_units
from mrisbl.scan import Progress

try:
    import distributed
except ImportError:
    raise UsageError("--scheduler needs an extra: pip install 'mrisbl[dask]'") from None

PATIENCE = 10  # seconds, for the scheduler to answer
_PLANNING = threading.Lock()


@contextmanager
def connected(address: str) -> Iterator[distributed.Client]:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we say it in one line
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"no Dask scheduler answers at {address}; give its address, as tcp://HOST:8786"
        ) from error
    with client:
        yield client


def solve_remotely(
    job: Job,
    slabs: list[Slab],
    seen: Stamps,
    units: list[Unit],
    keep: Callable[[Solved], None],
    progress: Progress,
) -> None:
    """Dask gives a lost worker's units to the others."""
    assert job.scheduler
    order = pickle.dumps((replace(job.absolute(), shard=None), slabs, seen))
    with connected(job.scheduler) as client:
        # Only `arriving` holds the futures, so a result is freed as soon as it is kept.
        arriving = distributed.as_completed(
            [client.submit(_solve, order, [unit], pure=False) for unit in units], loop=client.loop
        )
        for number, future in enumerate(arriving, 1):
            keep(_outcome(future))
            future.release()
            progress(number / len(units))


def _outcome(future: distributed.Future) -> Solved:
    try:
        return future.result()
    except (MrisblError, MemoryError):
        raise
    except distributed.KilledWorker as error:
        raise StoppedError(
            "several Dask workers died on one unit; give them more memory, then add --resume"
        ) from error
    except (CancelledError, OSError) as error:
        raise StoppedError("lost the Dask cluster; add --resume to continue") from error
    except Exception as error:
        raise UsageError(
            f"a Dask worker failed ({error!r:.160}); install the same mrisbl on all of them"
        ) from error


def _solve(order: bytes, units: list[Unit]) -> Solved:
    with _PLANNING:
        job, plan, seen = _planned(order)
    work = functools.partial(solve_unit, job, plan, seen)
    return run_units(work, units, 1, lambda fraction: None)[0]


@functools.lru_cache(maxsize=2)
def _planned(order: bytes) -> tuple[Job, Plan, Stamps]:
    """As bytes, an order can be a key: a worker opens a scan once for all its units."""
    job, slabs, seen = pickle.loads(order)
    return job, plan_job(job, slabs), seen
