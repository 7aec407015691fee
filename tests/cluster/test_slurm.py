"""The templates in scripts/, on a real one-node SLURM that these tests start on loopback."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.support import (
    ENVIRONMENT,
    assert_same_result,
    parts,
    record,
    running,
    wait_until,
)

SCRIPTS = Path(__file__).parents[2] / "scripts"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(shutil.which, ["slurmd", "munged"])), reason="needs SLURM"),
    pytest.mark.skipif(os.geteuid() != 0, reason="SLURM's daemons need root"),
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def configuration(home):
    """The node claims enough cores and memory for the templates as they are."""
    host = socket.gethostname().partition(".")[0]
    values = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={home}/socket",
        "StateSaveLocation": home / "state",
        "SlurmdSpoolDir": home / "spool",
        "SlurmctldPidFile": home / "controller.pid",
        "SlurmdPidFile": home / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "NodeName": f"node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000",
        "PartitionName": "all Nodes=node Default=YES",
    }
    return "".join(f"{name}={value}\n" for name, value in values.items())


@pytest.fixture(scope="module")
def slurm():
    """Gives a function that runs a command on the cluster and returns what it prints."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)
        for name in ("state", "spool"):
            (home / name).mkdir()
        (home / "slurm.conf").write_text(configuration(home))
        env = {k: v for k, v in ENVIRONMENT.items() if not k.startswith(("SLURM_", "SBATCH_"))}
        env["SLURM_CONF"] = str(home / "slurm.conf")

        def call(*command):
            return subprocess.check_output(list(map(str, command)), env=env, text=True).strip()

        def start(*command):
            stack.enter_context(running(*command, env=env, stdout=None, stderr=None))

        call("mungekey", "--create", "--keyfile", home / "key")
        files = [f"--{name}-file={home / name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={home}/socket", *files)
        wait_until((home / "socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_until(lambda: call("sinfo", "-h", "-o", "%t") == "idle")
        yield call
        call("scancel", "--partition", "all")
        wait_until(lambda: not call("squeue", "-h"))


def outcome(slurm, job):
    """The states of a job's tasks, once all have ended."""
    wait_until(lambda: not slurm("squeue", "-h", "-j", job))
    return sorted(slurm("squeue", "-h", "-r", "-t", "all", "-j", job, "-o", "%T").split())


def test_an_array_and_its_merge(cli, whole, slurm):
    scan, out = Path("k.h5").rename('=it\'s a "scan" $HOME.h5'), "=an 'output' $(false)"
    array, merge = slurm(SCRIPTS / "submit_shards.sh", 3, out, scan).split()
    assert outcome(slurm, merge) == ["COMPLETED"] and outcome(slurm, array) == ["COMPLETED"] * 3
    assert_same_result(out, "whole")


def test_a_task_is_requeued_midway(cli, long_scan, slurm):
    submit = SCRIPTS / "submit_shards.sh"
    array, merge = slurm(submit, 1, "out", "k.h5", "--threads", 1).split()
    wait_until(lambda: parts("out"))
    slurm("scontrol", "requeue", task := f"{array}_0")
    wait_until(lambda: slurm("squeue", "-h", "-j", task, "-o", "%T") == "PENDING")
    stored = len(parts("out"))
    # It would wait two minutes. Within the same second, the node would still refuse it.
    slurm("scontrol", "update", f"JobId={task}", "StartTime=now+3")
    assert outcome(slurm, merge) == ["COMPLETED"]
    log = Path(f"slurm-{task}.out").read_text()
    assert "stopped by SIGTERM" in log and f"solving {24 - stored}; {stored} already" in log
    assert stored < 24
    assert_same_result("out", "whole")


def test_an_array_over_scans_keeps_to_its_allotment(cli, whole, slurm):
    Path("a table.csv").write_text("input,output\nk.h5,a\nk.h5,b\nabsent.h5,c\nk.h5,d\n")
    submit = ["sbatch", "--parsable", "--array=0-1", "--cpus-per-task=1"]
    job = slurm(*submit, SCRIPTS / "scans.sbatch", 2, "a table.csv")
    assert outcome(slurm, job) == ["COMPLETED", "FAILED"]
    counts = json.loads(cli("status", "a table.csv", "--json").stdout)["counts"]
    assert counts == {"finished": 3, "failed": 1} and record("a")["threads"] == 1
    assert_same_result("d", "whole")
    job = slurm(*submit, "--mem=100M", SCRIPTS / "shards.sbatch", 2, "small", "k.h5")
    assert outcome(slurm, job) == ["FAILED"] * 2
    assert "100 MiB (SLURM_MEM_PER_NODE)" in cli("status", "small").stdout
