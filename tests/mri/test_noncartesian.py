import json

import h5py
import numpy as np
import pytest
import scipy.io

from mrisbl.linalg.arrays import central
from mrisbl.mri.noncartesian import prepared
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import Settings
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from mrisbl.simulate.trajectories import acquire_along, make_trajectory

pytest.importorskip("finufft")
NOISE = 0.01


def scanned(kind, grid, coils, acceleration, contrasts=1):
    truth, rng = phantom(grid, contrasts), np.random.default_rng(0)
    paths = np.stack(
        [make_trajectory(kind, grid, acceleration, turn=c / 2) for c in range(contrasts)]
    )
    images = truth[:, None] * coil_maps(coils, grid)
    kspace = np.stack([acquire_along(*p, NOISE, rng) for p in zip(paths, images, strict=True)])
    return abs(truth), Measurement.along(paths, kspace, grid)


def solved(measurement, **settings):
    return reconstruct_unit(measurement, Settings(**settings), np.random.default_rng(0))


def error(image, truth):
    return np.linalg.norm(abs(image) - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(("kind", "coils"), [("radial", 4), ("spiral", 4), ("radial", 1)])
def test_image_noise_level_and_error_bars(kind, coils):
    truth, measurement = scanned(kind, (64, 64), coils, 3)
    result, plain = solved(measurement), solved(measurement, method="zero-filled")
    assert error(result.mean, truth) < 0.6 * error(plain.mean, truth)
    assert result.diagnostics.noise_std == pytest.approx([NOISE], rel=0.3)
    misses = abs(abs(result.mean) - truth) / result.magnitude_std
    assert 0.85 < np.mean(misses[truth > 0.1] < 1.96) < 0.999


def test_contrasts_keep_their_own_paths():
    truth, measurement = scanned("radial", (48, 48), 4, 3, contrasts=2)
    joint, apart = solved(measurement), solved(measurement, independent=True)
    assert error(joint.mean, truth) < error(apart.mean, truth) < 0.15


@pytest.mark.parametrize("method", ["cofem", "zero-filled"])
def test_contrast_without_samples_stays_empty(method):
    _, both = scanned("radial", (32, 32), 2, 2, contrasts=2)
    kspace = both.kspace * np.float32([0, 1])[:, None, None, None]
    mean = solved(Measurement.along(both.trajectory, kspace, (32, 32)), method=method).mean
    assert mean[1].any() and not mean[0].any()


@pytest.mark.parametrize("kind", ["radial", "spiral"])
def test_volume(kind):
    truth, measurement = scanned(kind, (20, 20, 20), 2, 2)
    plain = solved(measurement, method="zero-filled")
    assert error(solved(measurement, iterations=3).mean, truth) < error(plain.mean, truth)


def test_object_that_overhangs_is_solved_on_a_wider_grid():
    truth, whole = scanned("radial", (64, 64), 4, 3)
    narrow = Measurement.along(whole.trajectory, whole.kspace * np.float32(64 / 40), (40, 40))
    assert max(prepared(whole).counts.shape) <= 72
    kept, result = central((64, 64), (40, 40)), solved(narrow)
    assert result.mean.shape == result.variance.shape == (1, 40, 40)
    assert error(result.mean, truth[kept]) < 1.25 * error(solved(whole).mean[kept], truth[kept])


def test_trajectory_on_the_grid_gives_the_cartesian_result(rng):
    grid, lines = (32, 31), (np.arange(32) % 2 == 0) | (abs(np.arange(32) - 16) < 7)
    kspace = acquire(phantom(grid, 1), coil_maps(3, grid), NOISE, rng) * lines[:, None]
    points = (np.moveaxis(np.indices(grid), 0, -1) - (16, 15)) / grid
    cartesian = solved(Measurement(kspace, kspace.any(1).astype(np.uint16)))
    along = solved(Measurement.along(points[lines], kspace[:, :, lines], grid))
    np.testing.assert_allclose(along.mean, cartesian.mean, atol=1e-5)


def test_commands_from_simulation_to_score(cli):
    sizes = ("--matrix", "48,40", "--coils", 3, "--slices", 2, "--save-maps", "maps.h5")
    cli("simulate", *sizes, "--trajectory", "spiral", "-o", "k.h5", "--save-truth", "truth.h5")
    for threads in (1, 2):
        cli("recon", "k.h5", "--maps", "maps.h5", "--threads", threads, "-o", threads)
    with h5py.File("1/recon.h5") as one, h5py.File("2/recon.h5") as two:
        assert one["mean"].attrs["axes"] == "slice,y,x"
        np.testing.assert_array_equal(one["mean"], two["mean"])
        with h5py.File("truth.h5") as truth:
            assert error(one["mean"][()], abs(truth["image"][()])) < 0.1
    assert json.loads(cli("eval", "1", "--reference", "truth.h5", "--json").stdout)
    assert "non-Cartesian" in cli("eval", "1", "--reference", "k.h5", exit_code=3).stderr


@pytest.mark.slow
def test_real_heart_has_no_streaks_in_the_air(cli, scans):
    path = scans / "radial_cardiac_12ch.mat"
    given = ("--dataset", "rawdata", "--axes", "sample,shot,coil", "--trajectory", f"{path}:k")
    cli("recon", path, *given, "--trajectory-units", "cycles-per-pixel", "--matrix", "256,256")
    with h5py.File("radial_cardiac_12ch_recon/recon.h5") as file:
        image = abs(file["mean"][()])
    assert image[200:].mean() < 0.02 * np.percentile(image, 99)


@pytest.mark.slow
def test_design_picks_shots_that_recon_can_use(cli):
    cli("simulate", "--matrix", "32,32", "--coils", 2, "--trajectory", "radial", "-o", "k.h5")
    record = json.loads(cli("design", "k.h5", "-R", 3, "-o", "m.npy", "--json").stdout)
    chosen = np.load("m.npy").all(1)
    assert set(chosen.nonzero()[0]) == {row["shot"] for row in record["order"]}
    assert chosen.sum() == 17
    assert record["error_percent"]["designed"] < 1.2 * record["error_percent"]["evenly spread"]
    cli("recon", "k.h5", "--mask", "m.npy")


def test_next_shot_fills_the_widest_gap(cli):
    cli("simulate", "--matrix", "32,32", "--coils", 1, "--trajectory", "radial", "-o", "k.h5")
    np.save("m.npy", abs(np.arange(51) - 20) > 5)
    ranked = cli("design", "k.h5", "--mask", "m.npy", "--next", 1, "-o", "n.npy", "--json")
    assert abs(json.loads(ranked.stdout)["order"][0]["shot"] - 20) <= 3


def test_delays_and_gains_are_mended_and_reported(rng):
    truth, clean = scanned("radial", (48, 48), 3, 2)
    path = clean.trajectory[0]
    late = path + (path[:, 1:2] - path[:, :1]) * [0.5, 1.0]
    kspace = acquire_along(late, phantom((48, 48)) * coil_maps(3, (48, 48)), NOISE, rng)
    kspace *= np.exp(0.2j * rng.standard_normal((len(path), 1)))
    sound, mended = solved(clean), solved(Measurement.along(path, kspace[None], (48, 48)))
    assert error(mended.mean, truth) < 1.15 * error(sound.mean, truth)
    assert not {"gradient_delays", "shot_gains"} & set(sound.diagnostics.corrections)
    assert "1.00 samples along x, 0.5" in mended.diagnostics.corrections["gradient_delays"]
    assert "rad in phase" in mended.diagnostics.corrections["shot_gains"]
    assert mended.diagnostics.checks["shot_misfit"] < 0.01 and not mended.diagnostics.failure


def test_shots_in_the_wrong_order_fail_the_unit(rng):
    _, clean = scanned("radial", (48, 48), 3, 2)
    shuffled = rng.permutation(clean.trajectory[0])
    result = solved(Measurement.along(shuffled, clean.kspace, (48, 48)), iterations=2)
    assert "wrong angles or order" in result.diagnostics.failure
    assert np.isinf(result.magnitude_std).all()


def test_a_part_whose_echo_lies_far_out_leaves_no_hole(rng):
    grid = (64, 64)
    y, x = np.indices(grid) - 32
    tubes = [np.exp(-((np.hypot(y - at, x) / 11) ** 4)) for at in (-15, 15)]
    image = tubes[0] + tubes[1] * np.exp(2j * np.pi * 20 * x / 64)
    path = make_trajectory("spiral", grid, 1)
    kspace = acquire_along(path, image * coil_maps(6, grid), NOISE, rng)
    result = solved(Measurement.along(path, kspace[None], grid))
    for tube in tubes:
        assert error(result.mean[0, tube > 0.5], tube[tube > 0.5]) < 0.02
    assert "echo_offset" in result.diagnostics.corrections


@pytest.mark.slow
def test_real_spiral_is_as_bright_as_its_gridding_everywhere(scans):
    kspace = scipy.io.loadmat(scans / "spiral_offresonance_20ch.mat")["dat"].T.astype(np.complex64)
    path = np.load(scans / "spiral_offresonance_path.npy").T * 0.384 / 192
    measurement = Measurement.along(np.stack([path.imag, path.real], -1), kspace[None], (192, 192))
    result, plain = solved(measurement), abs(solved(measurement, method="zero-filled").mean)
    bright = plain > 0.6 * plain.max()
    assert (abs(result.mean[bright]) / plain[bright]).min() > 0.7
    assert not result.diagnostics.failure
