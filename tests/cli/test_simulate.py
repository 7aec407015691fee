import json
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest

from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.linalg.fft import to_image
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.flaws import FLAWS

AFFINE = np.array([[0, -2, 0, 5], [1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])


def save_image(name, values, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(values.astype(np.float32), affine), name)


@pytest.mark.parametrize("suffix", [".h5", ".cfl", ".nii.gz"])
def test_kspace_is_the_saved_truth_times_the_saved_maps(cli, suffix):
    cli(
        *("simulate", "--matrix", "21,16", "--coils", 3, "--contrasts", 2, "--slices", 4),
        *("--noise", 0, "-o", f"k{suffix}", "--save-truth", "t.h5", "--save-maps", f"m{suffix}"),
    )
    scan = open_scan([Path(f"k{suffix}")], ReadOptions(maps=Path(f"m{suffix}")))
    assert scan.sizes == {"slice": 4, "contrast": 2, "coil": 3, "y": 21, "x": 16}
    with h5py.File("t.h5") as file:
        truth = file["image"][3]
    unit = scan.read((3,))
    np.testing.assert_allclose(to_image(unit.kspace, (2, 3)), truth[:, None] * unit.maps, atol=1e-5)


def test_noise_has_the_reported_level_and_follows_the_seed(cli):
    options = ["simulate", "--matrix", "8,24,20", "--coils", 2]
    level = json.loads(cli(*options, "-o", "a.npy", "--json").stdout)["noise_std"]
    cli(*options, "-o", "again.npy")
    cli(*options, "-o", "b.npy", "--seed", 1)
    first = np.load("a.npy")
    assert first.shape == (2, 8, 24, 20)
    np.testing.assert_array_equal(first, np.load("again.npy"))
    assert np.std(first - np.load("b.npy")) == pytest.approx(level * 2**0.5, rel=0.03)


def test_flaws_reach_the_chosen_slices_and_their_truth(cli):
    options = ["simulate", "--matrix", "24,20", "--coils", 1, "--slices", 3, "--noise", 0]
    flaws = ["--flaw", "late-echo:3", "--flaw", "bright-spot", "--flawed-slices", 1]
    cli(*options, "-o", "clean.npy")
    cli(*options, *flaws, "-o", "k.npy", "--save-truth", "t.npy")
    kspace = np.load("k.npy")
    assert (kspace != np.load("clean.npy")).any((1, 2, 3)).tolist() == [False, True, False]
    np.testing.assert_allclose(to_image(kspace[:, 0], (1, 2)), np.load("t.npy"), atol=1e-4)


def test_flipped_maps_are_saved(cli):
    cli(
        "simulate",
        "--matrix",
        "12,10",
        "--flaw",
        "flipped-maps",
        "-o",
        "k.h5",
        "--save-maps",
        "m.npy",
    )
    np.testing.assert_array_equal(np.load("m.npy")[:, ::-1], coil_maps(8, (12, 10)))


def test_the_help_and_the_manual_name_every_flaw(cli):
    shown = "".join(cli("simulate", "--help").stdout.split())
    manual = (Path(__file__).parents[2] / "docs/simulation.md").read_text()
    assert all(name in shown and f"`{name}`" in manual for name in FLAWS)


@pytest.mark.parametrize("as_volume", [False, True])
def test_images_keep_their_values_and_their_place(cli, rng, as_volume):
    volumes = 1 + rng.random((2, 10, 12, 7))
    save_image("a.nii", volumes[0])
    save_image("b.nii.gz", volumes[1])
    cli(
        "simulate",
        "a.nii",
        "b.nii.gz",
        "--slices",
        3,
        "--noise",
        0,
        "-o",
        "k.h5",
        *["--3d"] * as_volume,
    )
    scan = open_scan([Path("k.h5")], ReadOptions())
    kspace = scan.read(() if as_volume else (0,)).kspace
    images = np.linalg.norm(to_image(kspace, range(2, kspace.ndim)), axis=1)
    np.testing.assert_allclose(images[:, 0] if as_volume else images, volumes[..., 2].mT, rtol=1e-5)
    np.testing.assert_allclose(scan.geometry.affine @ [1, 2, 0, 1], AFFINE @ [1, 2, 2, 1])


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["a.nii", "moved.nii"], 3),
        (["nan.nii"], 3),
        (["missing.nii"], 2),
        (["a.nii", "--slices", 5], 2),
        (["a.nii", "--matrix", "8,8"], 2),
        (["--3d"], 2),
        (["--flaw", "ghosts", "--save-truth", "t.h5"], 2),
        (["--flaw", "motion:far"], 2),
        (["--flaw", "motion:1", "--flaw", "motion:2"], 2),
        (["--flaw", "flipped-maps"], 2),
        (["--flaw", "motion", "--flawed-slices", 1], 2),
        (["--flawed-slices", 0], 2),
        (["--noise", "nan"], 2),
        (["--matrix", "8192,8192,8192"], 2),
        (["--save-truth", "k.h5"], 2),
        (["--save-truth", "a.nii"], 2),
        (["--save-maps", "maps.txt"], 2),
    ],
)
def test_a_wrong_request_writes_nothing(cli, arguments, exit_code):
    save_image("a.nii", np.ones((6, 6, 4)))
    save_image("moved.nii", np.ones((6, 6, 4)), np.eye(4))
    save_image("nan.nii", np.full((6, 6, 4), np.nan))
    cli("simulate", "-o", "k.h5", *arguments, exit_code=exit_code)
    assert len(list(Path().iterdir())) == 3
