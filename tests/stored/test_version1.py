import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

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


def test_merge(cli):
    cli("merge", "sharded")
    assert_same_images("sharded", "finished")


def test_resume_keeps_the_stored_slice_and_solves_the_other(cli):
    assert "solving 1; 1 already stored" in cli(*RESUME, "half").stderr
    np.testing.assert_array_equal(mean("half")[0], mean("finished")[0])
    assert np.linalg.norm(mean("half") - mean("finished")) < 0.3 * np.linalg.norm(mean("finished"))
    assert "already finished" in cli(*RESUME, "finished").stderr


def test_a_later_release_resumes_and_says_so(cli, monkeypatch):
    monkeypatch.setattr("mrisbl.run.solving.__version__", "9.0")
    manifest = Path("half/recon.partial/run.json")
    stored = json.loads(manifest.read_text())
    del stored["identity"]["settings"]["map_sets"]  # as if that setting came later
    manifest.write_text(json.dumps(stored))
    assert "different releases: 0.1.0, 9.0" in cli(*RESUME, "half").stderr
    assert [unit["version"] for unit in record("half")["units"]] == ["0.1.0", "9.0"]
