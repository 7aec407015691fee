import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from mrisbl.errors import DataError, StoppedError
from mrisbl.run import executor
from tests.cluster.support import ENVIRONMENT, assert_same_result, parts, running, wait_until

RECON = ("recon", "k.h5", "-o", "out", "--threads", 2)
# Takes away what Windows lacks, in the command and in its workers.
WITHOUT_UNIX = """
import os, signal, sys
import psutil  # it picks its own modules for each system
sys.modules["resource"] = None
del os.fork, os.getuid, os.sched_getaffinity, signal.SIGUSR1
"""


def workers_of(pid):
    children = psutil.Process(pid).children()
    return [child for child in children if "resource_tracker" not in str(child.cmdline())]


@pytest.fixture(params=["forked", "spawned"])
def start_method(request, monkeypatch):
    if request.param == "spawned":
        monkeypatch.setattr(executor, "_may_fork", lambda device: False)


@pytest.fixture
def without_unix():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(WITHOUT_UNIX)
    return ENVIRONMENT | {"PYTHONPATH": os.pathsep.join([str(Path("site").absolute()), *sys.path])}


def run(work, items=range(9)):
    try:
        with executor.local_workers(2, "cpu") as workers:
            return list(workers.map(work, items))
    finally:
        assert not workers_of(os.getpid())


def test_each_unit_is_solved_once_elsewhere(start_method):
    units, processes = zip(*run(lambda unit: (unit, os.getpid())), strict=True)
    assert sorted(units) == list(range(9)) and os.getpid() not in processes


@pytest.mark.parametrize(("count", "most"), [(1, 1), (2, 4)])
def test_only_a_few_units_are_read_ahead(count, most):
    read = []
    with executor.local_workers(count, "cpu") as workers:
        outcomes = workers.map(abs, (read.append(n) or n for n in range(20)))
        assert max(len(read) - done for done, _ in enumerate(outcomes)) == most


def test_a_failure_comes_back_without_waiting_for_the_others(start_method):
    def work(array):
        if array[0] == 1:
            raise DataError("slice 1 is bad")
        time.sleep(1000)

    with pytest.raises(DataError, match="slice 1 is bad"):
        run(work, [np.full(1 << 18, n) for n in range(6)])  # too large for the pipe to hold


def test_a_worker_that_is_killed_stops_the_run_resumably(start_method):
    with pytest.raises(StoppedError, match="--resume"):
        run(lambda array: os.kill(os.getpid(), signal.SIGKILL), [np.zeros(1 << 18)] * 6)


def test_results_make_no_long_message_that_a_kill_could_cut_short():
    def work(unit):
        def kill_amid_a_long_message(frame, event, argument):
            if frame.f_code.co_name == "_send" and len(frame.f_locals["buf"]) > 1 << 16:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(kill_amid_a_long_message)
        return np.full(1 << 18, unit)

    assert sorted(array[-1] for array in run(work, range(3))) == [0, 1, 2]


def test_the_command_needs_nothing_that_windows_lacks(whole, without_unix):
    for command in (["--help"], RECON):
        with running("mrisbl", *command, env=without_unix) as process:
            logged = process.communicate()[1]
        assert process.returncode == 0, logged.decode()
    assert_same_result("out", "whole")


def test_a_script_needs_no_main_guard_and_no_fork(whole, without_unix):
    Path("script.py").write_text(
        "import h5py, mrisbl\n"
        "print('started')\n"
        "kspace, mean = h5py.File('k.h5')['kspace'], h5py.File('whole/recon.h5')['mean'][()]\n"
        "images = mrisbl.reconstruct(kspace, axes='slice,coil,y,x', threads=2)\n"
        "print(abs(images.mean - mean).max() < 1e-5)\n"
    )
    with running(sys.executable, "script.py", env=without_unix) as process:
        assert process.communicate() == (b"started\nTrue\n", b"")


@pytest.mark.slow
@pytest.mark.parametrize("forks", [True, False])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_the_command(cli, long_scan, without_unix, number, forks):
    (scratch := Path("scratch").absolute()).mkdir()
    environment = (ENVIRONMENT if forks else without_unix) | {"TMPDIR": str(scratch)}
    with running("mrisbl", *RECON, env=environment, start_new_session=True) as process:
        wait_until(lambda: parts("out"))
        workers = workers_of(process.pid)
        # A terminal interrupts the whole group, and a kill reaches the command alone.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        logged = process.communicate(timeout=30)[1]  # until the workers close the pipe too
    assert len(workers) == 2 and b"Traceback" not in logged and b"leaked" not in logged
    assert not list(scratch.iterdir())
    assert logged.count(b"stopped by") == (number == signal.SIGINT)
    cli("recon", "k.h5", "-o", "out", "--resume", "--threads", 1)
    assert_same_result("out", "whole")
