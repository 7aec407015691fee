import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from mrisbl.errors import MrisblError
from mrisbl.run.cohort import read_cohort
from mrisbl.run.request import Job
from tests.cluster.support import (
    assert_same_result,
    listing,
    record,
    running,
    wait_until,
    write_scan,
)


def write_damaged(cli):
    """Five names, each with a word of the message that it earns."""
    kspace = write_scan("half.h5", 1)
    cli("convert", "half.h5", "-o", "short.cfl")
    os.truncate("half.h5", os.path.getsize("half.h5") // 2)  # noqa: PTH202
    os.truncate("short.cfl", 1000)
    write_scan("nan.h5", 3)
    with h5py.File("nan.h5", "r+") as file:
        file["kspace"][2, 0, 20, 24] = np.nan
    Path("empty.h5").touch()
    np.save("real.npy", kspace[0, 0].real)
    return {
        "half.h5": "truncated",
        "short.cfl": "truncated",
        "nan.h5": "NaN",
        "empty.h5": "empty",
        "real.npy": "real-valued",
    }


def write_table(rows):
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "output"), *rows])


def states(cli):
    return json.loads(cli("status", "t.csv", "--json").stdout)


def test_bad_scans_are_named_and_the_rest_go_on(cli, whole):
    damaged = write_damaged(cli) | {"absent.h5": "no such file"}
    awkward = '=1+1 "it\'s", odd'
    write_table([*((name, "") for name in damaged), ("k.h5", awkward)])
    assert states(cli)["counts"] == {"not started": 7}
    result = cli("batch", "t.csv", "--quiet", exit_code=3)
    assert result.stdout == f"./{awkward}\n" and len(result.stderr.splitlines()) == 7
    assert_same_result(awkward, "whole")
    rows = list(csv.DictReader(cli("status", "t.csv").stdout.splitlines(), delimiter="\t"))
    for (name, fault), row in zip(damaged.items(), rows, strict=False):
        assert any(f"{name}:" in line and fault in line for line in result.stderr.splitlines())
        assert row["state"] == "failed" and fault in row["cause"] and name not in row["cause"]
        assert listing(row["path"]) == ["recon.failed.txt"]
    assert (rows[-1]["path"], rows[-1]["state"]) == (f"./{awkward}", "finished")
    assert float(rows[-1]["noise_std"]) == pytest.approx(0.01, rel=0.3)

    write_scan("nan.h5")
    before = record(awkward)
    printed = json.loads(cli("batch", "t.csv", "--resume", "--json", exit_code=3).stdout)
    assert printed["finished"] == ["nan_recon", awkward] and len(printed["failed"]) == 5
    assert record(awkward) == before
    assert_same_result("nan_recon", "whole")


def test_status_of_a_partial_run(cli, interrupted):
    partial, finished = json.loads(cli("status", "out", "whole", "--json").stdout)["scans"]
    assert (partial["state"], partial["units_done"], partial["units"]) == ("partial", 2, 4)
    for name in ("noise_std", "converged", "self_check"):
        assert finished[name] == record("whole")[name]


def jobs_of(folder, text, encoding="utf-8"):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return read_cohort(folder / "t.csv", Job([], Path()))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("input1,input2,mask,output\né 1.h5,b.h5,m.npy,o\n", "utf-8"),
        ("Input 1;Input 2;MASK;Output;Age\r\n;;;;\r\né 1.h5; b.h5 ;m.npy;o;1,5\r\n", "utf-8-sig"),
        (
            'Study\n# input, mask\n\toutput\tinput\tinput\tmask\n0\to\t"é 1.h5"\tb.h5\tm.npy',
            "utf-16",
        ),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (job,) = jobs_of(tmp_path, text, encoding)
    assert job.inputs == [tmp_path / "é 1.h5", tmp_path / "b.h5"]
    assert (job.read_options.mask, job.output) == (tmp_path / "m.npy", tmp_path / "o")


def test_a_row_has_its_own_noise_and_slices(tmp_path):
    first, second = jobs_of(tmp_path, "input;noise;slices\na.h5;0,025;1,3-4\nb.h5;n.npy")
    assert (first.noise, first.slices) == (0.025, [1, 3, 4])
    assert (second.noise, second.slices) == (tmp_path / "n.npy", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.h5,m.npy,o", "no column called input"),
        ("input,masks\na.h5,m.npy", "call it mask"),
        ("input,Mask file\na.h5,m.npy", "call it mask"),
        ("input,seed\na.h5,1", "as an option"),
        ("input,output\na,1.h5,o", "line 2 has more cells"),
        ("input,output\n,o", "line 2: names no input"),
        ("input\nx/a.h5\ny/a.h5", "line 3: has the output of line 2"),
        ("input;noise\na.h5;1,250", "two ways"),
        ("input,output\n", "lists no scan"),
    ],
)
def test_tables_that_are_refused(tmp_path, text, cause):
    with pytest.raises(MrisblError, match=f"t.csv: .*{cause}"):
        jobs_of(tmp_path, text)


@pytest.mark.slow
def test_a_scan_too_large_for_its_share_of_memory_runs_alone(cli):
    """In a process of its own, as the memory that the test run holds would count too."""
    write_scan("k.h5", 1)
    script = """
from pathlib import Path
from mrisbl.run import batch
from mrisbl.run.request import Job
batch.LEAST_SHARE = 1 << 20
jobs = [Job([Path("k.h5")], Path(name)) for name in "abcd"]
assert [outcome.error for outcome in batch.run_batch(jobs, 4, 500 << 20)] == [None] * 4
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert record("a")["threads"] > 1


def workers(process):
    return psutil.Process(process.pid).children()


@pytest.mark.slow
def test_a_killed_process_costs_no_scan_and_none_outlives_the_batch(cli, whole):
    write_table([("k.h5", f"o{number}") for number in range(30)])
    with running("mrisbl", "batch", "t.csv", "--threads", 2) as process:
        process.stdout.readline()
        started = workers(process)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 75
    wait_until(lambda: all(not p.is_running() or p.status() == "zombie" for p in started))
    with running("mrisbl", "batch", "t.csv", "--threads", 2, "--resume") as process:
        process.stdout.readline()
        workers(process)[0].kill()
        assert process.wait() == 0
    for number in range(30):
        assert_same_result(f"o{number}", "whole")


@pytest.mark.slow
def test_two_hundred_scans_in_steady_memory(cli):
    damaged = write_damaged(cli)
    names = [f"{number}.h5" for number in range(195)]
    for seed, name in enumerate(names):
        write_scan(name, 1, seed=seed)
    for place, name in enumerate(damaged):
        names.insert(40 * place, name)
    write_table([(name, "") for name in names])
    held = []
    with running("mrisbl", "batch", "t.csv", "--threads", 2, "--quiet") as process:
        for number, _ in enumerate(process.stdout):
            if number in (40, 170):
                family = [psutil.Process(process.pid), *workers(process)]
                held.append(sum(member.memory_info().rss for member in family))
        messages = process.stderr.read().decode().splitlines()
        assert process.wait() == 3
    assert {line.split(": ")[1] for line in messages[:-1]} == set(damaged)
    assert states(cli)["counts"] == {"finished": 195, "failed": 5}
    assert held[1] < 1.05 * held[0]
