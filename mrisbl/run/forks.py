"""Units in forks of this process.

Threads would queue for the interpreter's lock, which a slice holds for a fifth of its time.
A fork only computes. It stores nothing, so it can be killed at any moment.
"""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn

from mrisbl.run.failures import STOP_SIGNALS, StoppedError
from mrisbl.run.workers import Outcome, Unit, run_units
from mrisbl.scan import Progress


def may_fork() -> bool:
    """Another thread could hold a lock that a fork would never get back."""
    return sys.platform == "linux" and threading.active_count() == 1


def run_forked(
    work: Callable[[Unit, Progress], Outcome],
    units: Sequence[Unit],
    keep: Callable[[Outcome], None],
    cores: int,
    progress: Progress,
    at_once: int,
) -> None:
    """`keep` and `progress` are called here, in the parent."""
    waiting, fractions = iter(enumerate(units)), [0.0] * len(units)
    busy: dict[Connection, int] = {}

    def feed(pipe: Connection) -> None:
        if task := next(waiting, None):
            busy[pipe] = task[0]
            with suppress(OSError):  # a death shows in the answer
                pipe.send(task[1])

    with ExitStack() as stack:
        for _ in range(min(at_once, len(units))):
            feed(_fork(work, cores // at_once, list(busy), stack))
        while busy:
            ready = wait(busy)
            for pipe in [one for one in busy if one in ready]:
                fractions[busy[pipe]], outcomes = _answer(pipe)
                for outcome in outcomes:
                    del busy[pipe]
                    feed(pipe)
                    keep(outcome)
                progress(sum(fractions) / len(units))


def _fork(work: Callable, threads: int, others: list[Connection], stack: ExitStack) -> Connection:
    near, far = Pipe()
    with far:
        if not (child := os.fork()):
            _serve(work, threads, far, [near, *others])
    stack.callback(os.waitpid, child, 0)
    stack.callback(os.kill, child, signal.SIGKILL)
    return stack.enter_context(near)


def _answer(pipe: Connection) -> tuple[float, list]:
    """The share that is done, and the outcome once there is one."""
    try:
        answer = pipe.recv()
    except (EOFError, OSError) as error:
        raise StoppedError(
            "a worker died, perhaps for lack of memory; lower --threads, then add --resume"
        ) from error
    if isinstance(answer, Exception):
        raise answer
    return answer


def _serve(work: Callable, threads: int, pipe: Connection, inherited: list[Connection]) -> NoReturn:
    """Until the parent ends, which breaks the pipe at the next report of progress."""
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # the parent answers them
        for other in inherited:
            other.close()
        while True:
            outcomes = run_units(work, [pipe.recv()], threads, lambda done: pipe.send((done, [])))
            pipe.send((1.0, outcomes))
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        pipe.send(error)
    finally:
        os._exit(0)
