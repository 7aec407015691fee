import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from PIL import Image

from mrisbl.formats.exports import export
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.result import result_writer
from mrisbl.formats.writers import write_scan
from mrisbl.scan import Reconstruction


@pytest.fixture
def simulate(cli):
    def run(*options, matrix="40,36", noise=0):
        cli(
            "simulate",
            "--matrix",
            matrix,
            "--noise",
            noise,
            "-o",
            "k.h5",
            "--save-truth",
            "truth.h5",
            *options,
        )
        with h5py.File("truth.h5") as file:
            return file["image"][()]

    return run


@pytest.fixture
def evaluate(cli):
    def run(result, reference, *options):
        return json.loads(cli("eval", result, "--reference", reference, "--json", *options).stdout)

    return run


def write_result(mean, std=None, indices=((),), mask=True, failed=()):
    """A result for k.h5, from images that have all its slices and its whole grid."""
    scan = open_scan([Path("k.h5")], ReadOptions())
    with result_writer(Path("out/recon.h5"), scan, indices) as writer:
        for index in indices:
            image = mean[index].reshape(-1, *scan.grid)
            bars = None if std is None else np.full(image.shape, std)
            unit = Reconstruction(image, bars, bars, bars)
            unit = unit.failed("the patient moved") if index in failed else unit
            writer.write(index, unit, np.asarray(mask))


def error(evaluation, row="overall", region="object"):
    return evaluation[row][region]["nrmse_percent"]


@pytest.mark.parametrize("reference", ["k.h5", "truth.h5"])
@pytest.mark.parametrize("matrix", ["41,36", "24,28,25"])
def test_each_contrast_gets_its_known_error(simulate, evaluate, reference, matrix):
    truth = simulate("--contrasts", 2, matrix=matrix)
    write_result(np.stack([1.03 * truth[0], 1.04 * truth[1]]))
    found = evaluate("out", reference, "--combine", "rss")
    errors = [score["object"]["nrmse_percent"] for score in found["contrasts"]]
    assert errors == pytest.approx([3, 4], abs=1e-3)
    assert found["overall"]["error_bars"] is None


def test_root_sum_of_squares_sets_a_ceiling_that_is_stated(cli, simulate, evaluate):
    write_result(simulate("--save-maps", "maps.h5", matrix="96,80", noise=0.05))
    rss, adaptive = evaluate("out", "k.h5", "--combine", "rss"), evaluate("out", "k.h5")
    assert (rss["combination"], adaptive["combination"]) == ("rss", "adaptive")
    assert error(rss, "ceiling", "whole") > error(rss, "ceiling") > max(error(adaptive), 2)
    assert error(rss, region="whole") > error(adaptive, region="whole")
    with_maps = evaluate("out", "k.h5", "--maps", "maps.h5")
    assert with_maps["combination"] == "maps"
    assert error(with_maps) == pytest.approx(error(adaptive), rel=0.1)
    table = cli("eval", "out", "--reference", "k.h5", "--combine", "rss").stdout
    assert "root sum of squares" in table
    assert f"{error(rss, 'ceiling'):.2f}" in table


@pytest.mark.xfail(strict=True, reason="it is 1.96 times as large: 15.9% against 8.1%")
def test_the_noise_floor_in_air_doubles_the_ceiling_s_error(simulate, evaluate):
    write_result(simulate(matrix="96,80", noise=0.05))
    rss = evaluate("out", "k.h5", "--combine", "rss")
    assert error(rss, "ceiling", "whole") > 2 * error(rss, "ceiling") > 4


@pytest.mark.parametrize(("coils", "options"), [(8, []), (1, ["--reference-noise", 0.02])])
def test_coverage_allows_for_noise_in_the_unused_samples(simulate, evaluate, rng, coils, options):
    truth = abs(simulate("--coils", coils, matrix="128,128", noise=0.02))
    write_result(truth + rng.normal(0, 0.005, truth.shape), 0.005, mask=np.arange(128) == 0)
    found = evaluate("out", "k.h5", *options)
    assert found["reference_noise_std"] == pytest.approx([0.02 / 2**0.5], rel=0.1)
    assert found["overall"]["error_bars"]["coverage95_percent"] == pytest.approx(95, abs=2)
    shutil.rmtree("out")
    write_result(truth, 0.005)
    assert evaluate("out", "k.h5", *options)["reference_noise_std"] == pytest.approx([0], abs=1e-6)


def test_chosen_slices_meet_their_own_reference(cli, simulate, evaluate):
    write_result(simulate("--slices", 6), indices=[(1,), (4,), (5,)])
    assert error(evaluate("out", "k.h5", "--combine", "rss")) < 1e-3
    assert error(evaluate("out/recon.h5", "truth.h5")) < 1e-3
    export(Path("out/recon.h5"), Path("out"), ["nifti", "cfl"])
    for file in ("out/mean.nii.gz", "out/mean.cfl"):
        assert "--slices" in cli("eval", file, "--reference", "k.h5", exit_code=3).stderr
        assert error(evaluate(file, "truth.h5", "--slices", "1,4-5")) < 1e-3
        assert error(evaluate(file, "out")) < 1e-3
    assert (
        "lacks"
        in cli(
            "eval", "out", "--reference", "out/mean.cfl", "--reference-is", "image", exit_code=3
        ).stderr
    )


def test_a_cropped_result_meets_the_centre_of_its_reference(cli, simulate, evaluate):
    truth = simulate()
    write_scan(Path("k.h5"), replace(open_scan([Path("k.h5")], ReadOptions()), crop=(31, 36)), True)
    write_result(truth)
    assert error(evaluate("out", "k.h5", "--combine", "rss")) < 1e-3
    assert "--crop" in cli("eval", "out", "--reference", "truth.h5", exit_code=3).stderr
    assert error(evaluate("out", "truth.h5", "--crop")) < 1e-3


def test_contrasts_may_come_in_several_files(cli, simulate, evaluate):
    truth = simulate("--contrasts", 2)
    write_result(truth)
    np.save("a.npy", abs(truth[0]))
    np.save("b.npy", abs(truth[1]))
    assert "2 contrasts" in cli("eval", "out", "--reference", "a.npy", exit_code=3).stderr
    assert error(evaluate("out", "a.npy", "--reference", "b.npy")) < 1e-3


def test_unlabelled_axes_must_be_named(cli, simulate, evaluate):
    nibabel.save(nibabel.Nifti1Image(abs(simulate("--slices", 3)).T, np.eye(4)), "other.nii")
    message = cli("eval", "other.nii", "--reference", "k.h5", exit_code=2).stderr
    assert "--image-axes x,y,slice" in message
    assert error(evaluate("other.nii", "truth.h5", "--image-axes", "x,y,slice")) < 1e-3


@pytest.mark.parametrize(
    ("change", "fix", "as_it_is"),
    [
        (np.fliplr, ["--flip", "x"], ["--flip", "none"]),
        (np.flip, ["--flip", "y,x"], ["--flip", "none"]),
        (np.transpose, ["--image-axes", "x,y"], ["--flip", "none", "--scale", 1]),
        (lambda image: 1e-6 * image, ["--scale", "fit"], ["--scale", 1]),
    ],
)
def test_orientation_and_scale_are_never_guessed(cli, simulate, evaluate, change, fix, as_it_is):
    np.save("other.npy", change(simulate(matrix="48,48")))
    assert fix[0] in cli("eval", "other.npy", "--reference", "truth.h5", exit_code=3).stderr
    assert error(evaluate("other.npy", "truth.h5", *fix)) < 1e-3
    assert error(evaluate("other.npy", "truth.h5", *as_it_is)) > 10


def test_complex_data_without_coils_must_be_declared(cli, simulate, evaluate):
    np.save("truth.npy", simulate("--coils", 1))
    with h5py.File("k.h5") as file:
        np.save("k.npy", file["kspace"][0])
    assert "--reference-is" in cli("eval", "truth.h5", "--reference", "k.npy", exit_code=2).stderr
    assert error(evaluate("truth.h5", "k.npy", "--reference-is", "kspace")) < 1e-3
    assert error(evaluate("truth.h5", "truth.npy", "--reference-is", "image")) == 0
    np.savez("both.npz", raw=np.load("k.npy"), truth=np.load("truth.npy"))
    assert error(evaluate("both.npz:truth", "both.npz:raw", "--reference-is", "kspace")) < 1e-3


def test_a_reference_may_be_padded_but_not_undersampled(cli, simulate, evaluate):
    simulate()
    np.save("padded.npy", abs(np.arange(40) - 20) < 18)
    np.save("gap.npy", np.arange(40) != 7)
    assert error(evaluate("truth.h5", "k.h5", "--mask", "padded.npy")) < 10
    done = cli("eval", "truth.h5", "--reference", "k.h5", "--mask", "gap.npy", exit_code=3)
    assert "undersampled" in done.stderr


def test_a_failed_slice_is_named_and_its_error_bars_cover_nothing(cli, simulate, evaluate):
    truth = simulate("--slices", 4)
    write_result(abs(truth) + 0.05, 1e-3, [(1,), (3,)], failed=[(3,)])
    found = evaluate("out", "truth.h5")
    assert found["failures"] == {"slice 3": "the patient moved"}
    psnr = 20 * np.log10(abs(truth[[1, 3]]).max() / 0.05)
    assert found["overall"]["object"]["psnr_db"] == pytest.approx(psnr, abs=1e-3)
    assert found["overall"]["error_bars"]["coverage95_percent"] == 0
    table = cli("eval", "out", "--reference", "k.h5", "-o", "error.png").stdout
    assert "Failed: slice 3: the patient moved." in table
    np.save("other.npy", truth[[1, 3]])
    assert evaluate("other.npy", "out", "--image-axes", "slice,y,x")["reference_failures"]


def test_a_scan_that_failed_throughout_has_no_coverage(cli, simulate, evaluate):
    slices = [(number,) for number in range(7)]
    write_result(1.1 * simulate("--slices", 7), 0.05, slices, failed=slices)
    assert evaluate("out", "k.h5", "--scale", "fit")["overall"]["error_bars"] is None
    assert "2 more" in cli("eval", "out", "--reference", "k.h5", "-o", "error.png").stdout


def test_kspace_and_nan_are_no_image(cli, simulate):
    np.save("nan.npy", simulate() * np.nan)
    assert "NaN" in cli("eval", "nan.npy", "--reference", "k.h5", exit_code=3).stderr
    assert "coil axis" in cli("eval", "k.h5", "--reference", "k.h5", exit_code=3).stderr


def test_the_picture_is_drawn_and_never_replaced_unasked(cli, simulate):
    write_result(1.1 * simulate("--slices", 2), 0.05, [(0,), (1,)])
    cli("eval", "out", "--reference", "k.h5", "-o", "error.png")
    with Image.open("error.png") as picture:
        assert np.ptp(np.asarray(picture.convert("RGB")), axis=-1).any()
    cli("eval", "out", "--reference", "k.h5", "-o", "error.png", exit_code=2)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
@pytest.mark.parametrize("layout", ["copy", "transpose 0 2"])
def test_barts_root_sum_of_squares_equals_ours(cli, evaluate, layout):
    cli("simulate", "--matrix", "40,36", "-o", "plain.cfl")
    for step in (f"{layout} plain k", "fft -iu 7 k coils", "rss 8 coils rss"):
        subprocess.run(["bart", *step.split()], check=True)
    assert error(evaluate("rss", "k", "--combine", "rss"), region="whole") < 1e-3
