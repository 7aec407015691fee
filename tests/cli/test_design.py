import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from mrisbl.formats.writers import write_kspace
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom


def save(name, grid=(32, 24), contrasts=1, height=0.0):
    rng = np.random.default_rng(0)
    kspace = acquire(phantom(grid, contrasts, height), coil_maps(2, grid), 0.01, rng)
    write_kspace(Path(name), kspace, ("contrast", "coil", *"zyx"[-len(grid) :]))
    return name


def order(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def mask_that_recon_uses(cli, *arguments):
    cli("recon", *arguments, "--method", "zero-filled", "-o", "out")
    with h5py.File("out/recon.h5") as file:
        return file["mask"][()].astype(bool).squeeze()


def test_mask_order_and_plot_from_two_scans(cli):
    scans = save("a.h5"), save("b.h5", (32, 28), height=0.3)
    record = json.loads(cli("design", *scans, "-R", 2.5, "-o", "m.npy", "--json").stdout)
    mask, lines = np.load("m.npy"), [int(row["y"]) for row in order("m_order.csv")]
    assert len(lines) == 13 and sorted(lines) == np.flatnonzero(mask.all(1)).tolist()
    assert lines[0] == 16 and sorted(lines[:8]) == list(range(12, 20))
    assert record["slices_used"] == 2
    assert record["error_percent"]["designed"] < record["error_percent"]["low-pass"]
    assert [count for count, _ in record["curves"]["regular"]] == [10, 12, 13]
    assert Path("m_design.png").read_bytes().startswith(b"\x89PNG")
    assert np.array_equal(mask_that_recon_uses(cli, "a.h5", "--mask", "m.npy"), mask)


@pytest.mark.parametrize("output", ["m.cfl", "m.nii.gz"])
def test_joined_contrasts_get_masks_of_their_own(cli, output):
    scans = save("a.h5"), save("b.h5")
    cli("design", *scans, "--join", 2, "-R", 3, "-o", output, "--no-compare")
    mask, expected = (
        mask_that_recon_uses(cli, *scans, "--mask", output),
        np.zeros((2, 32, 24), bool),
    )
    for row in order("m_order.csv"):
        expected[int(row["contrast"]), int(row["y"])] = True
    assert np.array_equal(mask, expected) and (mask[0] != mask[1]).any()


def test_a_volume_gets_points_of_its_plane(cli):
    cli("design", save("a.h5", (16, 20, 8)), "-R", 4.5, "-o", "m.h5", "--no-compare")
    mask = mask_that_recon_uses(cli, "a.h5", "--mask", "m.h5")
    points = sorted([int(row["z"]), int(row["y"])] for row in order("m_order.csv"))
    assert len(points) == 71 and points == np.argwhere(mask.all(-1)).tolist()


def test_next_uses_nothing_outside_the_mask(cli):
    cli("mask", "--matrix", "32,24", "-R", 2, "-o", "old.npy")
    old = np.load("old.npy")
    with h5py.File(save("full.h5")) as file:
        write_kspace(Path("under.h5"), file["kspace"][()] * old, "contrast,coil,y,x")
    cli("design", "full.h5", "--mask", "old.npy", "--next", 3, "-o", "a.npy")
    cli("design", "under.h5", "--next", 3, "-o", "b.npy")
    assert order("a_order.csv") == order("b_order.csv")
    added = sorted(int(row["y"]) for row in order("a_order.csv"))
    assert len(added) == 3 and added == np.flatnonzero((np.load("a.npy") ^ old).all(1)).tolist()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("a.h5", 2, "either --acceleration"),
        ("a.h5 -R 2 --next 2", 2, "either --acceleration"),
        ("a.h5 -R nan", 2, "the acceleration is 1 to 32"),
        ("a.h5 -R 8", 2, "calibration region alone takes 8"),
        ("a.h5 -R 2 --calibration 4", 2, "coil maps need"),
        ("a.h5 --next 2", 2, "0 lines are left"),
        ("a.h5 a.h5 --next 2", 2, "--join 2"),
        ("a.h5 -R 2 --join 2", 2, "multiple of 2"),
        ("a.h5 -R 2 --mask lines.npy", 3, "a.h5: is undersampled"),
        ("a.h5 --next 2 --mask points.npy", 2, "add --points"),
        ("a.h5 small.h5 -R 2", 3, "small.h5: has 20 lines"),
        ("a.h5 -R 2 -o lines.npy", 2, "already exists"),
        ("a.h5 -R 2 -o a.h5 --overwrite", 2, "is an input"),
        ("a.h5 -R 2 -o m.txt", 2, "suffix"),
    ],
)
def test_refusals_leave_nothing(cli, arguments, code, words):
    save("a.h5"), save("small.h5", (20, 24))
    np.save("lines.npy", np.arange(32) % 2 == 0)
    np.save("points.npy", np.indices((32, 24)).sum(0) % 2 == 0)
    before = set(Path().iterdir())
    assert words in cli("design", "-o", "m.npy", *arguments.split(), exit_code=code).stderr
    assert set(Path().iterdir()) == before
