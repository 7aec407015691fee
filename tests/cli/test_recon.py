import json
import re
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pydicom
import pytest

from mrisbl.formats.result import open_result
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

GRID = (40, 48)
FILES = {"recon.h5", "recon.json", "report.png", "mean.nii.gz", "phase.nii.gz"}
ERROR_FILES = {"variance.nii.gz", "magnitude_std.nii.gz"}
CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))


def save(name, kspace, axes):
    with h5py.File(name, "w") as file:
        file["kspace"] = kspace
        if axes:
            file["kspace"].attrs["axes"] = axes


def read(folder, name="mean"):
    with h5py.File(Path(folder) / "recon.h5") as file:
        return file[name][()]


def record(folder):
    return json.loads((Path(folder) / "recon.json").read_text())


@pytest.fixture
def scan(cli, rng):
    """Three slices and two contrasts, fully sampled, in kspace.h5, beside mask.npy."""
    truth = np.stack([phantom(GRID, 2, height) for height in (-0.2, 0, 0.2)])
    kspace = np.stack([acquire(images, coil_maps(4, GRID), 0.01, rng) for images in truth])
    mask = np.stack([make_mask("lines", GRID, 2, calibration=12, rng=rng) for _ in range(2)])
    save("kspace.h5", kspace, "slice,contrast,coil,y,x")
    np.save("mask.npy", mask)
    return truth, kspace, mask


def recon(cli, *arguments, **expected):
    return cli("recon", "kspace.h5", "--mask", "mask.npy", *arguments, **expected)


def test_writes_every_file_and_prints_only_the_path(cli, scan):
    truth, _, mask = scan
    result = recon(cli)
    folder = Path("kspace_recon")
    assert result.stdout == "kspace_recon\n"
    assert "acceleration 2.00" in result.stderr and "\x1b" not in result.stderr
    assert {path.name for path in folder.iterdir()} == FILES | ERROR_FILES
    mean = read(folder)
    assert np.linalg.norm(abs(mean) - abs(truth)) < 0.06 * np.linalg.norm(truth)
    assert (read(folder, "mask") == mask).all()
    with h5py.File(folder / "recon.h5") as file:
        assert file.attrs["format_version"] == 2
        for name in ("mean", "variance", "magnitude_std", "phase_std"):
            assert file[name].attrs["axes"] == "slice,contrast,y,x"
            assert file[name].dtype == (np.complex64 if name == "mean" else np.float32)
    images = {"mean": abs(mean), "phase": np.angle(mean)}
    images |= {name: read(folder, name) for name in ("variance", "magnitude_std")}
    for name, image in images.items():
        stored = nibabel.load(folder / f"{name}.nii.gz").get_fdata()
        np.testing.assert_array_equal(stored, image.transpose(3, 2, 0, 1))
    assert "self-check: the held-out residual is" in result.stderr
    assert record(folder)["noise_source"] == "estimated" and record(folder)["converged"]
    assert record(folder)["noise_std"] == pytest.approx([0.01, 0.01], rel=0.25)


def test_garbage_outside_the_mask_changes_nothing(cli, scan):
    _, kspace, mask = scan
    recon(cli, "-o", "clean")
    garbage = np.where(np.arange(GRID[1]) % 2, np.nan, 1e20).astype(np.complex64)
    save("kspace.h5", np.where(mask[:, None], kspace, garbage), "slice,contrast,coil,y,x")
    recon(cli, "-o", "dirty")
    for name in ("mean", "variance"):
        np.testing.assert_array_equal(read("dirty", name), read("clean", name))


def test_results_depend_on_the_seed_and_the_slice_alone(cli, scan):
    recon(cli, "-o", "one", "--threads", 1)
    recon(cli, "-o", "eight", "--threads", 8)
    recon(cli, "-o", "part", "--slices", "2")
    recon(cli, "-o", "other", "--slices", "2", "--seed", 1)
    for name in ("mean", "variance"):
        np.testing.assert_array_equal(read("one", name), read("eight", name))
        np.testing.assert_array_equal(read("one", name)[2:], read("part", name))
    assert not np.array_equal(read("part", "variance"), read("other", "variance"))


def test_contrasts_in_files_of_their_own_and_far_apart_in_scale(cli, scan, rng):
    truth = phantom(GRID, 3) * np.array([1, 100, 10], np.float32)[:, None, None]
    maps = coil_maps(4, GRID)
    np.save("maps.npy", maps)
    for number, acceleration in enumerate((2, 1.5, 2.5)):
        mask = make_mask("lines", GRID, acceleration, calibration=8, rng=rng)
        image = truth[number : number + 1]
        kspace = acquire(image, maps, 0.005 * abs(image).max(), rng)[0]
        save(f"{number}.h5", kspace * mask, "coil,y,x")
    cli("recon", "0.h5", "1.h5", "2.h5", "--maps", "maps.npy", "--save-maps", "-o", "out")
    errors = np.linalg.norm(read("out") - truth, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2))
    assert errors.max() < 0.08
    assert read("out", "mask")[..., 0].sum(1).tolist() == [20, 27, 16]
    np.testing.assert_array_equal(read("out", "maps"), maps)


def test_a_bare_array_and_a_single_coil_stack_need_no_maps(cli, rng):
    truth = phantom(GRID, 3)
    kspace = acquire(truth, np.ones_like(truth[:1]), 0.001, rng)[:, 0]
    save("bare.h5", kspace[0], None)
    nibabel.save(nibabel.Nifti1Image(kspace.T, np.eye(4)), "stack.nii.gz")
    cli("recon", "bare.h5")
    cli("recon", "stack.nii.gz", "--axes", "x,y,slice")
    np.testing.assert_allclose(read("bare_recon"), truth[0], atol=0.02)
    np.testing.assert_allclose(read("stack_recon"), truth, atol=0.02)


def test_padding_is_unmeasured_whatever_the_mask_says(cli, scan):
    _, kspace, mask = scan
    measured = (np.arange(GRID[0]) >= 6) & (np.arange(GRID[0]) < GRID[0] - 6)
    save("kspace.h5", kspace[0] * measured[:, None], "contrast,coil,y,x")
    np.save("mask.npy", mask | ~measured[:, None])
    recon(cli, "-o", "ones")
    np.save("mask.npy", mask & measured[:, None])
    recon(cli, "-o", "trimmed")
    np.testing.assert_array_equal(read("ones"), read("trimmed"))


def test_a_peak_off_centre_is_noted_and_tolerated(cli, rng):
    truth = phantom((64, 64)) * np.exp(2j * np.pi * 8 * np.arange(64) / 64).astype(np.complex64)
    save("kspace.h5", acquire(truth, coil_maps(4, (64, 64)), 0.005, rng), "contrast,coil,y,x")
    gaps = np.isin(np.arange(64), [1, 6, 12, 17, 47, 52, 58]) | (abs(np.arange(64) - 32) < 12)
    np.save("mask.npy", np.repeat(gaps[:, None], 64, 1))
    assert "off centre (y +0, x +8)" in recon(cli, "-o", "out").stderr
    assert np.linalg.norm(abs(read("out")) - abs(truth)) < 0.1 * np.linalg.norm(truth)


def test_an_earlier_result_is_replaced_only_on_request_and_then_wholly(cli, scan):
    recon(cli, "-o", "out", "--slices", 0)
    before = read("out")
    Path("out/notes.txt").write_text("mine")
    assert "--overwrite" in recon(cli, "-o", "out", exit_code=2).stderr
    recon(cli, "-o", "out", "--overwrite", "--wavelet", "bior2.2", exit_code=2)
    np.testing.assert_array_equal(read("out"), before)
    recon(cli, "-o", "out", "--overwrite", "--method", "sense")
    assert {path.name for path in Path("out").iterdir()} == FILES | {"notes.txt"}


def test_json_and_a_given_noise_level(cli, scan):
    result = recon(cli, "--noise", 0.02, "--slices", 1, "--json", "--quiet")
    printed = json.loads(result.stdout)
    assert not result.stderr
    assert (printed["path"], printed["noise_source"]) == ("kspace_recon", "given")
    assert printed["noise_std"] == pytest.approx([0.02, 0.02])
    assert "kspace.h5" not in Path("kspace_recon/recon.json").read_text()


def test_an_empty_slice_among_good_ones(cli, scan):
    scan[1][1] = 0
    save("kspace.h5", scan[1], "slice,contrast,coil,y,x")
    exports = ["--export", "cfl", "--export", "dicom"]
    assert "1 of the slices hold no samples" in recon(cli, "-o", "out", *exports).stderr
    bars = [pydicom.dcmread(path) for path in sorted(Path("out/dicom/magnitude_std_0").iterdir())]
    slope = bars[0].RealWorldValueMappingSequence[0].RealWorldValueSlope
    assert bars[0].pixel_array * slope == pytest.approx(
        read("out", "magnitude_std")[0, 0], rel=1e-3
    )
    assert (bars[1].pixel_array == 65535).all()
    save("truth.h5", abs(scan[0]), "slice,contrast,y,x")
    options = ["--reference", "truth.h5", "--reference-is", "image", "-o", "error.png", "--json"]
    assert not re.search(
        r'"(coverage95_percent|tracking)":(null|100)', cli("eval", "out", *options).stdout
    )
    assert np.isinf(read("out", "variance")).all((1, 2, 3)).tolist() == [False, True, False]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_example_settings_run(cli, scan, config):
    recon(cli, "--config", config, "--slices", 0, "-o", "out")
    assert np.linalg.norm(abs(read("out")) - abs(scan[0][:1])) < 0.2 * np.linalg.norm(scan[0][0])


def test_options_override_settings_that_windows_saved(cli, scan):
    Path("my.toml").write_bytes(b"\xef\xbb\xbfSeed = 3\r\ncg-steps = 2\r\niterations = 2\r\n")
    recon(cli, "--config", "my.toml", "--seed", 4, "--slices", 0, "-o", "out")
    assert {"seed": 4, "cg_steps": 2}.items() <= record("out")["settings"].items()


def with_nan(kspace):
    kspace[2, 0, 0, 20, 24] = np.nan
    return kspace


def rename_dataset(_):
    with h5py.File("kspace.h5", "w") as file:
        file["other"] = [1.0]


AXES = "slice,contrast,coil,y,x"
FAULTS = {
    "no dataset": (rename_dataset, [], "kspace.h5"),
    "NaN": (lambda k: save("kspace.h5", with_nan(k), AXES), [], "NaN"),
    "real": (lambda k: save("kspace.h5", k.real, AXES), [], "real"),
    "unlabelled": (lambda k: save("kspace.h5", k, None), [], "--axes"),
    "corner": (
        lambda k: save("kspace.h5", np.fft.ifftshift(k, (3, 4)), AXES),
        [],
        "--centre-in-corner",
    ),
    "corner mask": (
        lambda _: np.save("mask.npy", np.fft.ifftshift(np.load("mask.npy"), 1)),
        [],
        "--mask-centre-in-corner",
    ),
    "mask shape": (lambda _: np.save("mask.npy", np.ones((7, 9))), [], "mask.npy"),
    "empty mask": (lambda _: np.save("mask.npy", np.zeros(GRID)), [], "empty"),
    "unknown key": (lambda _: Path("c").write_text("weight = 1"), ["--config", "c"], "'weight'"),
    "wrong value": (lambda _: Path("c").write_text("draws = 0"), ["--config", "c"], "draws"),
    "not TOML": (lambda _: Path("c").write_text("draws: 2"), ["--config", "c"], "line 1"),
    "slice": (lambda _: None, ["--slices", "1-3"], "no slice 3"),
    "backwards": (lambda _: None, ["--slices", "2-1"], "--slices"),
    "noise": (lambda _: None, ["--noise", "-1"], "above 0"),
    "preset": (lambda _: None, ["--preset", "best"], "paper"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, scan, fault):
    spoil, options, cause = FAULTS[fault]
    spoil(scan[1])
    before = set(Path().iterdir())
    usage = {"unlabelled", "unknown key", "wrong value", "not TOML", "slice", "backwards"}
    code = 2 if fault in usage | {"noise", "preset"} else 3
    result = recon(cli, "--quiet", *options, exit_code=code)
    assert cause in result.stderr and len(result.stderr.splitlines()) == 1 and not result.stdout
    assert set(Path().iterdir()) == before


@pytest.mark.slow
def test_demo(cli):
    assert "held-out residual" in cli("demo", "-o", "demo").stderr
    assert 0.3 < record("demo")["self_check"] < 3
    assert {path.name for path in Path("demo").iterdir()} > FILES | ERROR_FILES
    truth = abs(phantom((224, 192), 3))
    assert np.linalg.norm(abs(read("demo")) - truth) < 0.06 * np.linalg.norm(truth)
    cli("demo", "-o", "demo", exit_code=2)


@pytest.mark.slow
def test_saved_draws_have_the_stated_variance(cli, scan):
    recon(cli, "--save-draws", "--slices", 1, "-o", "out")
    result = open_result(Path("out"))
    assert result.datasets["draws"].axes == ("slice", "draw", "contrast", "y", "x")
    draws = result.read_unit("draws", (0,))
    assert draws.shape == (32, 2, *GRID)
    assert np.mean(abs(draws) ** 2) == pytest.approx(read("out", "variance").mean(), rel=0.2)
    recon(cli, "--save-draws", "--method", "sense", exit_code=2)
