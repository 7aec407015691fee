"""A failed unit's way through every command. The checks themselves are tested with the solver."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import mrisbl
from mrisbl.formats.result import open_result
from mrisbl.mri import volumes
from mrisbl.run import solve
from tests.cluster.support import record, write_scan

CAUSE = "The data are too bright to be true."
RECON = ("recon", "k.h5", "-o", "out", "--threads", 1)


@pytest.fixture
def failing(cli, monkeypatch):
    """k.h5 of three slices. Slice 2 is far brighter than the others, and fails for it."""
    kspace = write_scan("k.h5", 3)
    kspace[2] *= 1e4
    with h5py.File("k.h5", "r+") as file:
        file["kspace"][2] = kspace[2]
    reconstruct_unit = solve.reconstruct_unit

    def checked(measurement, *arguments):
        result = reconstruct_unit(measurement, *arguments)
        found = {"model_error": np.float32(0.03), "corrections": {"delays": "Delays of 2 µs."}}
        result = replace(result, diagnostics=replace(result.diagnostics, **found))
        return result.failed(CAUSE) if abs(measurement.kspace).max() > 1e3 else result

    monkeypatch.setattr(solve, "reconstruct_unit", checked)
    return kspace


def status(cli, folder):
    (row,) = csv.DictReader(cli("status", folder).stdout.splitlines(), delimiter="\t")
    return row["state"], row["verdict"], row["cause"]


def test_a_failed_slice_is_named_and_the_others_are_kept(cli, failing):
    result = cli(*RECON, exit_code=5)
    assert result.stdout == "out\n" and f"\nslice 2: {CAUSE}\n" in result.stderr
    assert "model error 3.0%" in result.stderr and "corrected: Delays of 2 µs" in result.stderr
    written = record("out")
    assert (written["verdict"], written["corrections"]) == ("failed", ["delays"])
    assert [unit["verdict"] for unit in written["units"]] == ["passed", "passed", "failed"]
    assert [unit["failure"] for unit in written["units"]] == [None, None, CAUSE]
    stored = open_result(Path("out"))
    assert stored.failures == {(2,): CAUSE} and np.isfinite(stored.read("mean")).all()
    assert np.isinf(stored.read("magnitude_std")).mean((1, 2)).tolist() == [0, 0, 1]
    again = cli(*RECON, "--resume", "--quiet", "--json", exit_code=5)
    assert json.loads(again.stdout)["verdict"] == "failed" and CAUSE in again.stderr
    assert status(cli, "out") == ("finished", "failed", f"slice 2: {CAUSE}")
    assert (
        json.loads(cli(*RECON, "--slices", 0, "--overwrite", "--json").stdout)["verdict"]
        == "passed"
    )
    assert status(cli, "out") == ("finished", "passed", "")


def test_an_export_without_error_bars_leaves_a_failed_slice_out_and_says_so(cli, failing):
    said = cli(*RECON, "--export", "cfl", "--quiet", exit_code=5).stderr
    assert "in mean.cfl, failed units are NaN" in said
    assert np.isnan(np.fromfile("out/mean.cfl", "c8")).reshape(3, -1).mean(1).tolist() == [0, 0, 1]


def test_shards_and_their_merge(cli, failing, monkeypatch):
    for _ in range(2):  # the second finds its units stored
        assert CAUSE in cli(*RECON, "--shard", "1/2", exit_code=5).stderr
    assert status(cli, "out")[0] == "partial"
    cli("merge", "out", exit_code=3)  # no result outranks a failed unit
    cli(*RECON, "--shard", "0/2")
    drawn = {}
    monkeypatch.setattr("mrisbl.run.write.draw_summary", lambda path, **given: drawn.update(given))
    for _ in range(2):
        assert f"slice 2: {CAUSE}" in cli("merge", "out", exit_code=5).stderr
    assert (drawn["verdict"], drawn["failure"]) == ("failed", f"slice 2: {CAUSE}")


def test_a_batch(cli, failing):
    cli(*RECON, exit_code=5)
    write_scan("good.h5", 1)
    Path("t.csv").write_text("input,output\nk.h5,out\ngood.h5,good\n")
    result = cli("batch", "t.csv", "--resume", "--quiet", "--json", exit_code=5)
    assert json.loads(result.stdout)["verdicts"] == {"out": "failed", "good": "passed"}
    assert f"out: slice 2: {CAUSE}" in result.stderr
    Path("empty.h5").touch()
    Path("t.csv").write_text("input,output\nk.h5,out\nempty.h5,bad\n")
    cli("batch", "t.csv", "--resume", exit_code=3)


def test_the_python_api(failing):
    with pytest.warns(UserWarning, match="slice 2: The data"):
        images = mrisbl.reconstruct(failing, axes="slice,coil,y,x", threads=1)
    assert (images.verdict, images.failures) == ("failed", [f"slice 2: {CAUSE}"])
    assert np.isinf(images.variance).mean((1, 2)).tolist() == [0, 0, 1]


@pytest.mark.slow
def test_a_volume_fails_with_one_of_its_slabs(cli, monkeypatch):
    write_scan("k.h5", 1, (12, 16, 24), 2)
    monkeypatch.setattr(volumes, "THICKEST", 16)
    reconstruct_unit, causes = solve.reconstruct_unit, [CAUSE]

    def first_fails(*arguments):
        result = reconstruct_unit(*arguments)
        return result.failed(causes.pop()) if causes else result

    monkeypatch.setattr(solve, "reconstruct_unit", first_fails)
    assert f"slice 0, x 0-11: {CAUSE}" in cli(*RECON, "--method", "sense", exit_code=5).stderr
    assert [unit["verdict"] for unit in record("out")["units"]] == ["failed", "passed"]
    assert open_result(Path("out")).failures == {(0,): CAUSE}
