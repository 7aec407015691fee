import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from mrisbl import __version__
from mrisbl.formats.result import open_result
from tests.cluster.support import assert_same_images, record

RESUME = ("recon", "kspace.h5", "--save-draws", "--draws", 8, "--resume", "-o")


@pytest.fixture(autouse=True)
def copied(cli):
    shutil.copytree(Path(__file__).parent / "version1", ".", dirs_exist_ok=True)


def mean(folder):
    with h5py.File(f"{folder}/recon.h5") as file:
        return file["mean"][()]


def test_eval(cli):
    truth = abs(mean("finished")) + 0.02
    with h5py.File("truth.h5", "w") as file:
        file.create_dataset("image", data=truth).attrs["axes"] = "slice,y,x"
    options = ["--reference", "truth.h5", "--reference-is", "image", "--json"]
    printed = json.loads(cli("eval", "finished", *options).stdout)
    error = np.linalg.norm(abs(mean("finished")) - truth) / np.linalg.norm(truth)
    assert printed["overall"]["whole"]["nrmse_percent"] == pytest.approx(100 * error, rel=0.01)


def test_roi(cli):
    np.save("labels.npy", np.ones((2, 16, 20), int))
    options = ["--labels", "labels.npy", "--axes", "slice,y,x", "--json"]
    (region,) = json.loads(cli("roi", "finished", *options).stdout)["regions"]
    assert region["mean"] == pytest.approx(abs(mean("finished")).mean()) and region["std"] > 0


@pytest.mark.parametrize("command", [["merge"], RESUME])
def test_a_fully_sharded_run_gives_its_result_with_an_unknown_verdict(cli, command):
    assert "verdict is unknown" in cli(*command, "sharded").stderr
    assert_same_images("sharded", "finished")
    assert record("sharded")["verdict"] == open_result(Path("sharded")).verdict == "unknown"
    assert [unit["verdict"] for unit in record("sharded")["units"]] == ["unknown"] * 2
    assert Path("sharded/report.png").read_bytes().startswith(b"\x89PNG")


def test_a_finished_run_stays_as_it_is(cli):
    result = cli(*RESUME, "finished", "--json")
    assert "already finished" in result.stderr and record("finished")["format_version"] == 1
    assert (
        json.loads(result.stdout)["verdict"] == open_result(Path("finished")).verdict == "unknown"
    )
    assert cli("status", "finished").stdout.endswith("\tunknown\n")


def test_an_unfinished_run_never_mixes_two_models(cli):
    assert "run all 2 shards again" in cli("merge", "half", exit_code=3).stderr
    assert "solving them again" in cli(*RESUME, "half").stderr
    cli(*RESUME, "fresh")
    assert_same_images("half", "fresh")
    assert record("half")["verdict"] == "passed"


def test_a_later_release_of_the_same_format_resumes_and_says_so(cli, monkeypatch):
    cli(*RESUME, "half", "--shard", "0/2")
    monkeypatch.setattr("mrisbl.run.solve.__version__", "9.0")
    manifest = Path("half/recon.partial/run.json")
    stored = json.loads(manifest.read_text())
    del stored["identity"]["settings"]["map_sets"]  # as if that setting came later
    manifest.write_text(json.dumps(stored))
    assert f"different releases: {__version__}, 9.0" in cli(*RESUME, "half").stderr
    assert [unit["version"] for unit in record("half")["units"]] == [__version__, "9.0"]
