"""Lend idle cores to work that splits in two. Results never depend on whether one was free."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

A = TypeVar("A")
B = TypeVar("B")

_current: ContextVar["Cores | None"] = ContextVar("cores", default=None)


class Cores:
    """A number of cores. No more threads than that ever compute at once."""

    def __init__(self, count: int) -> None:
        self.idle = threading.Semaphore(count)
        self.helpers = ThreadPoolExecutor(2 * count)

    @contextmanager
    def taken(self, already: bool = False) -> Iterator[None]:
        """Hold one core. Inside, `together` may borrow the idle ones."""
        if not already:
            self.idle.acquire()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self.idle.release()


@contextmanager
def unaided() -> Iterator[None]:
    """Inside, `together` keeps to this thread."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def together(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    cores = _current.get()
    if cores is None or not cores.idle.acquire(blocking=False):
        return first(), second()

    def helper() -> B:
        with cores.taken(already=True):
            return second()

    future = cores.helpers.submit(helper)
    result = first()
    # While this thread waits, the helper may use its core too.
    cores.idle.release()
    try:
        return result, future.result()
    finally:
        cores.idle.acquire()


class cached(Generic[A]):  # noqa: N801
    """Like `functools.cached_property`, which before Python 3.12 makes all instances queue."""

    def __init__(self, compute: Callable[[Any], A]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> A:
        return instance.__dict__.setdefault(self.compute.__name__, self.compute(instance))
