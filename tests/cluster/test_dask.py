"""On a real Dask cluster, which these tests start on loopback."""

import json
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import h5py
import psutil
import pytest

from tests.cluster.support import assert_same_result, parts, running, wait_until, write_scan

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path_factory):
    """The address, the scheduler and two workers. They run in a folder of their own."""
    home = tmp_path_factory.mktemp("dask")
    quiet = {"cwd": home, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    file = home / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            return stack.enter_context(running("dask", *arguments, *LOCAL, **quiet))

        scheduler = start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--nthreads", 1, "--no-nanny") for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, scheduler, workers


def test_a_worker_is_killed_midway(cli, long_scan, cluster):
    address, _, workers = cluster
    with running("mrisbl", "recon", "k.h5", "-o", "out", "--scheduler", address) as process:
        wait_until(lambda: len(parts("out")) > 2)
        connections = psutil.Process(process.pid).net_connections()
        workers[0].kill()
        assert len(parts("out")) < 24
        assert process.wait(120) == 0
    assert not any(connection.status == psutil.CONN_LISTEN for connection in connections)
    assert_same_result("out", "whole")


def test_a_lost_scheduler_leaves_a_run_to_resume(cli, long_scan, cluster):
    address, scheduler, _ = cluster
    with running("mrisbl", "recon", "k.h5", "-o", "out", "--scheduler", address) as process:
        wait_until(lambda: parts("out"))
        scheduler.kill()
        logged = process.communicate(timeout=120)[1]
    assert process.returncode == 75 and b"Traceback" not in logged, logged.decode()
    cli("recon", "k.h5", "-o", "out", "--resume")
    assert_same_result("out", "whole")


def test_a_batch_names_a_bad_slice(cli, whole, cluster):
    write_scan("bad.h5")
    with h5py.File("bad.h5", "r+") as file:
        file["kspace"][0, 0, 20, 24] = float("nan")
    Path("t.csv").write_text("input,output\nbad.h5,bad\nk.h5,out\n")
    result = cli("batch", "t.csv", "--scheduler", cluster[0], exit_code=3)
    assert "bad.h5: slice 0 has NaN" in result.stderr
    assert_same_result("out", "whole")


def test_an_address_where_nothing_answers(cli, monkeypatch):
    write_scan("k.h5", 1)
    monkeypatch.setattr("mrisbl.run.executor.PATIENCE", 1)
    assert "HOST:8786" in cli("recon", "k.h5", "--scheduler", "", exit_code=2).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask" in cli("recon", "k.h5", "--scheduler", address, exit_code=2).stderr
    assert not Path("k_recon").exists()
