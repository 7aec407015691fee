"""Forks need a process without threads, which the test runner may not be."""

import os
import signal
import sys

import psutil
import pytest

from mrisbl.errors import DataError
from mrisbl.run.failures import StoppedError
from mrisbl.run.forks import run_forked
from tests.cluster.support import assert_same_result, parts, running, wait_until

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning"),
]
RECON = ("mrisbl", "recon", "k.h5", "-o", "out", "--threads", 2)


def run(work):
    kept, shares = [], []
    before = psutil.Process().children()
    try:
        run_forked(work, range(5), kept.append, 2, shares.append, 2)
    finally:
        assert psutil.Process().children() == before
    return kept, shares


def test_each_unit_is_solved_once_elsewhere_and_reports_its_progress():
    def work(unit, progress):
        progress(0.5)
        return unit, os.getpid()

    kept, shares = run(work)
    units, workers = zip(*kept, strict=True)
    assert sorted(units) == [0, 1, 2, 3, 4]
    assert len({*workers} - {os.getpid()}) == 2
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0.1, 1)


def test_a_failure_comes_back_without_waiting_for_the_others():
    def work(unit, progress):
        if unit:
            raise DataError("slice 1 is bad")
        signal.pause()

    with pytest.raises(DataError, match="slice 1 is bad"):
        run(work)


def test_a_worker_that_is_killed_stops_the_run_resumably():
    with pytest.raises(StoppedError, match="--resume"):
        run(lambda unit, progress: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_the_command_and_match_one_thread(cli, long_scan, number):
    with running(*RECON, start_new_session=True) as process:
        wait_until(lambda: parts("out"))
        workers = psutil.Process(process.pid).children()
        # A terminal interrupts the whole group, and a kill reaches the command alone.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        logged = process.communicate(timeout=30)[1]  # until the workers close the pipe too
    assert len(workers) == 2 and b"Traceback" not in logged
    assert logged.count(b"stopped by") == (number == signal.SIGINT)
    cli("recon", "k.h5", "-o", "out", "--resume", "--threads", 1)
    assert_same_result("out", "whole")
