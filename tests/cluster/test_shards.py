import json
import shutil
from pathlib import Path

import h5py
import pytest

from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from tests.cluster.support import assert_same_result, parts, record, write_scan

RECON = ("recon", "k.h5", "-o", "out")


def test_shards_in_any_order_and_number_give_the_whole(cli, whole):
    for which in (4, 0, 2, 5, 2):  # two of six shards are empty
        cli(*RECON, "--shard", f"{which}/6", "--threads", 1 + which)
    message = cli("merge", "out", exit_code=3).stderr
    assert "1 of 4 units missing (slice 0); run shard 1 of 6 again" in message
    assert not Path("out/recon.h5").exists()
    assert json.loads(cli(*RECON, "--shard", "1/6", "--json").stdout)["units_in_shard"] == 1
    Path("k.h5").rename("elsewhere.h5")
    for _ in range(2):
        assert cli("merge", "out").stdout == "out\n"
    cli("recon", "elsewhere.h5", "-o", "out", "--shard", "1/6")  # requeued after the merge
    assert_same_result("out", "whole")
    for name in ("noise_std", "self_check", "input", "settings", "acceleration"):
        assert record("out")[name] == record("whole")[name]


@pytest.mark.slow
def test_slabs_keep_their_draws_maps_and_exports(cli, rng):
    grid = (12, 16, 56)
    with h5py.File("k.h5", "w") as file:
        file["kspace"] = acquire(phantom(grid), coil_maps(2, grid), 0.01, rng)[0]
    options = [
        "--axes",
        "coil,z,y,x",
        "--save-maps",
        "--save-draws",
        "--draws",
        2,
        "--export",
        "cfl",
    ]
    cli("recon", "k.h5", "-o", "whole", *options)
    cli(*RECON, *options, "--shard", "1/2")
    assert "(x 0-27)" in cli("merge", "out", exit_code=3).stderr
    cli(*RECON, *options, "--shard", "0/2")
    cli("merge", "out")
    assert_same_result("out", "whole")


def test_parts_of_another_run_are_never_merged(cli, whole):
    cli(*RECON, "--shard", "0/2")
    assert "differs in seed" in cli(*RECON, "--shard", "1/2", "--seed", 1, exit_code=2).stderr
    cli("recon", "k.h5", "-o", "other", "--shard", "1/2", "--seed", 1)
    for part in parts("other"):
        shutil.copy(part, parts("out")[0].parent)
    assert "from another run (slice 2; slice 3)" in cli("merge", "out", exit_code=3).stderr
    cli(*RECON, "--shard", "1/2")
    cli("merge", "out")
    assert_same_result("out", "whole")


def test_shards_that_overwrite_spare_each_other_and_the_old_result(cli, whole):
    cli(*RECON, "--seed", 1, "--export", "cfl")
    for which in range(2):
        cli(*RECON, "--shard", f"{which}/2", "--overwrite")
    assert record("out")["seed"] == 1
    cli("merge", "out")
    assert_same_result("out", "whole")


@pytest.mark.parametrize("text", ["2/2", "1", "-1/2", "0/0", "/4"])
def test_a_shard_that_cannot_be(cli, text):
    assert "I/N" in cli(*RECON, "--shard", text, exit_code=2).stderr


def test_merging_where_nothing_ran(cli):
    assert "holds no run" in cli("merge", "nowhere", exit_code=2).stderr


@pytest.mark.parametrize("export", ["cfl", "fastmri"])
def test_the_inputs_name_is_stored_only_for_the_fastmri_export(cli, export):
    write_scan("subject_4711.h5")
    cli("recon", "subject_4711.h5", "-o", "out", "--shard", "0/1", "--export", export)
    stored = Path("out/recon.partial/run.json").read_text()
    cli("merge", "out")
    assert ("subject_4711" in stored) == (export == "fastmri")
    assert bool(list(Path("out").rglob("*subject_4711*"))) == (export == "fastmri")
    assert "subject_4711" not in Path("out/recon.json").read_text()
