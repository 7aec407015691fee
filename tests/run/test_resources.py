import json
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.mri.settings import Settings
from mrisbl.run import resources
from mrisbl.run.plan import Plan
from mrisbl.run.resources import Budget, allotted_cores, estimate, memory_budget, unit_bytes
from mrisbl.run.solve import solve
from mrisbl.run.units import chosen_units
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom

AXES, MEBIBYTE = "slice,contrast,coil,y,x", 1 << 20


@pytest.fixture
def plan(cli, rng, monkeypatch):
    held = SimpleNamespace(rss=100 * MEBIBYTE, vms=200 * MEBIBYTE)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: held)
    np.save("k.npy", [acquire(phantom((64, 64), 2), coil_maps(4, (64, 64)), 0.01, rng)] * 3)
    scan = open_scan([Path("k.npy")], ReadOptions(axes=AXES))
    return Plan(scan, chosen_units(scan, None), Settings())


def test_fewer_units_run_at_once_to_fit_or_the_job_is_refused(cli, plan):
    for_two = estimate(plan, 2, None).peak_bytes // MEBIBYTE + 1
    options = ["k.npy", "--axes", AXES, "--json", "--memory"]
    printed = cli("recon", *options, f"{for_two}M", "--threads", 3).stdout
    assert json.loads(printed)["units_at_once"] == 2
    assert not json.loads(cli("info", *options, "0.1GB").stdout)["estimate"]["fits"]
    refusal = cli("recon", *options, "100M", "-o", "out", exit_code=2).stderr
    assert "100 MiB (--memory)" in refusal and refusal.count("\n") == 1
    assert not Path("out").exists()
    assert "unit" in cli("recon", *options, "8", exit_code=2).stderr


def test_a_unit_needs_no_more_than_was_estimated(plan):
    solve(plan.read(plan.units[0]))  # loads the kernels
    tracemalloc.start()
    solve(plan.read(plan.units[0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    allowed = unit_bytes(plan)
    assert allowed / 4 < peak < allowed


def test_slurm_limits_memory_and_threads(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cores() == 1
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "10")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # which means all of it
    assert memory_budget(None).size == 40 * MEBIBYTE
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "30")
    assert memory_budget(None) == Budget(30 * MEBIBYTE, "SLURM_MEM_PER_NODE")


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_cgroup_above_ours_limits_memory(monkeypatch, tmp_path, line, file):
    limit = tmp_path / file
    (limit.parent / "step").mkdir(parents=True)
    limit.write_text("5000\n")
    (limit.parent / "step" / limit.name).write_text("max\n")
    (tmp_path / "own").write_text(f"{line}\n")
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    assert memory_budget(None).size == 5000


def test_the_address_space_limits_memory(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (MEBIBYTE, MEBIBYTE), raising=False)
    assert memory_budget(None) == Budget(0, "ulimit -v")
