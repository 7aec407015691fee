"""What only real processes show: pipes, signals, kills, and runs side by side."""

import json
import os
import resource
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.support import (
    ENVIRONMENT,
    assert_same_images,
    assert_same_result,
    listing,
    parts,
    record,
    running,
    wait_until,
    write_scan,
)

RECON = ("recon", "k.h5", "-o", "out")


def finish_all(*commands):
    with ExitStack() as stack:
        processes = [stack.enter_context(running("mrisbl", *command)) for command in commands]
        return [(process.communicate()[1], process.returncode) for process in processes]


def test_standard_input_in_a_pipeline(cli, whole):
    Path("scratch").mkdir()
    options = {"stdin": -1, "env": ENVIRONMENT | {"TMPDIR": "scratch"}}
    with running("mrisbl", "recon", "-", **options) as process:
        printed, logged = process.communicate(Path("k.h5").read_bytes())
    assert printed == b"stdin_recon\n" and not {*b"\x1b\r"} & {*logged}
    assert_same_result("stdin_recon", "whole")
    with running("mrisbl", "recon", "-", "-o", "out", **options) as process:
        assert process.communicate(b"")[1].startswith(b"mrisbl: standard input: the file is empty")
    assert process.returncode == 3 and not listing("scratch")


def shell(line):
    with running("bash", "-o", "pipefail", "-c", line) as process:
        return *process.communicate(), process.returncode


def test_a_reader_that_leaves_early_costs_no_result(whole):
    assert shell("mrisbl recon k.h5 -o out 2>&1 | head -1")[1:] == (b"", 0)
    assert_same_result("out", "whole")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_stream(whole):
    for command in ("--help", "merge whole --quiet"):
        _, logged, code = shell(f"mrisbl {command} >/dev/full")
        assert code == 2 and logged.startswith(b"mrisbl: cannot write") and logged.count(b"\n") == 1
    assert shell("mrisbl merge whole 2>/dev/full") == (b"whole\n", b"", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_paths_that_are_not_utf8(cli, whole):
    name = os.fsdecode("café".encode("latin-1"))
    Path("k.h5").rename(f"{name}.h5")
    options = ["--method", "zero-filled", "--export", "fastmri", "--json"]
    printed = cli("recon", f"{name}.h5", "-o", name, *options).stdout
    assert json.loads(printed)["path"] == name
    assert shell(f"mrisbl merge {name} --quiet") == (b"caf\xe9\n", b"", 0)


def test_shell_completion():
    asked = {
        "_MRISBL_COMPLETE": "bash_complete",
        "COMP_WORDS": "mrisbl batch --res",
        "COMP_CWORD": "2",
    }
    with running("mrisbl", env=ENVIRONMENT | asked) as process:
        assert process.communicate()[0] == b"plain,--resume\n"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_stops_the_run_resumably(cli, long_scan, number):
    with running("mrisbl", *RECON, "--threads", 1) as process:
        wait_until(lambda: parts("out"))
        process.send_signal(number)
        printed, logged = process.communicate(timeout=10)
    assert process.returncode == 75 and not printed and logged.endswith(b"--resume to continue\n")
    assert "already stored" in cli(*RECON, "--resume").stderr
    assert_same_result("out", "whole")


@pytest.mark.slow
def test_fifty_kills_at_random_moments(cli, rng):
    """The moments span a run from the claim of its folder to its last file."""
    write_scan("k.h5", 6)
    cli("recon", "k.h5", "-o", "warm")
    with running("mrisbl", "recon", "k.h5", "-o", "whole") as process:
        wait_until(Path("whole").exists)
        started = time.monotonic()
        process.stdout.readline()
        span = time.monotonic() - started
    seen = set()
    for number, fraction in enumerate(rng.uniform(0, 1.05, 50) ** 0.5):  # most happens late
        out = Path(f"out{number}")
        with running("mrisbl", "recon", "k.h5", "-o", out):
            wait_until(out.exists)
            time.sleep(fraction * span)
        (status,) = json.loads(cli("status", out, "--json").stdout)["scans"]
        seen.add(status["units_done"])
        assert status["state"] != "failed"
        if status["state"] == "finished":
            assert set(record("whole")["files"]) <= set(listing(out))
        if (out / "recon.h5").exists():
            assert_same_images(out, "whole")
        cli("recon", "k.h5", "-o", out, "--resume")
        assert_same_result(out, "whole")
    assert len(seen) > 2


@pytest.mark.slow
def test_a_limit_on_file_size_acts_as_a_full_disk(cli, long_scan):
    options = ["--resume", "--quiet", "--threads", 1]
    for size in (50_000, 1_000_000):  # within a unit's file, then within recon.h5

        def limit(size=size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        with running("mrisbl", *RECON, *options, preexec_fn=limit) as process:
            logged = process.communicate()[1].decode()
        assert (
            logged == "mrisbl: out: cannot write (file too large); make room, then add --resume\n"
        )
        assert process.returncode == 2 and not Path("out/recon.h5").exists()
    cli(*RECON, "--resume")
    assert_same_result("out", "whole")


@pytest.mark.slow
def test_four_shards_share_an_input_in_a_read_only_folder(cli, whole):
    (folder := Path("archive")).mkdir()
    scan = Path("k.h5").rename(folder / "k.h5")
    scan.chmod(0o444)
    folder.chmod(0o555)
    before = [path.stat().st_ctime_ns for path in (folder, scan)]
    outcomes = finish_all(*(["recon", scan, "-o", "out", "--shard", f"{n}/4"] for n in range(4)))
    assert [code for _, code in outcomes] == [0] * 4
    assert [path.stat().st_ctime_ns for path in (folder, scan)] == before
    cli("merge", "out")
    assert_same_result("out", "whole")


@pytest.mark.slow
@pytest.mark.parametrize(("option", "seed"), [("--quiet", 1), ("--overwrite", 1), ("--resume", 0)])
def test_two_runs_cannot_corrupt_one_folder(cli, long_scan, option, seed):
    outcomes = finish_all([*RECON, option], [*RECON, option, "--seed", seed])
    assert {code for _, code in outcomes} in ({0}, {0, 2})
    assert not any(b"Traceback" in logged for logged, _ in outcomes)
    cli("recon", "k.h5", "-o", "whole", "--seed", record("out")["seed"], "--resume", "--overwrite")
    assert_same_result("out", "whole")


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_affinity(cli, whole):
    one = {min(os.sched_getaffinity(0))}
    with running("mrisbl", *RECON, preexec_fn=lambda: os.sched_setaffinity(0, one)) as process:
        assert process.wait() == 0
    assert record("out")["threads"] == record("out")["units_at_once"] == 1
    assert_same_result("out", "whole")
