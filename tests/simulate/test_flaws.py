"""Each flaw against what theory says of it."""

import numpy as np
import pytest
from scipy import ndimage, signal

from mrisbl.errors import UsageError
from mrisbl.simulate import flaws
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from mrisbl.simulate.trajectories import radial

GRID = (40, 48)
IMAGES, MAPS = phantom(GRID, 2), coil_maps(3, GRID)
SPOKES = np.stack([radial(48, 20)] * 2)


def scan(chosen, noise=0.0, images=IMAGES, maps=MAPS, **more):
    return flaws.acquire_with_flaws(images, maps, noise, np.random.default_rng(0), chosen, **more)


def coil_images(kspace):
    shifted = np.fft.ifftshift(kspace, (-2, -1))
    return np.fft.fftshift(np.fft.ifft2(shifted, norm="ortho"), (-2, -1))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


def test_without_flaws_it_is_the_plain_scan(rng):
    np.testing.assert_array_equal(scan({}, 0.1), acquire(IMAGES, MAPS, 0.1, rng))


def test_a_bright_spot_is_nine_pixels_of_its_height():
    added = np.linalg.norm(coil_images(scan({"bright-spot": 20})), axis=1) - abs(IMAGES)
    expected = np.zeros(IMAGES.shape)
    expected[:, 9:12, 23:26] = 20 * np.percentile(abs(IMAGES), 99, axis=(1, 2), keepdims=True)
    assert_close(added, expected)


def test_a_late_echo_shifts_k_space():
    assert_close(scan({"late-echo": 7}), np.roll(scan({}), 7, axis=-1))


def test_two_shots_make_a_ghost_at_half_the_field_of_view():
    clean, turn = IMAGES[:, None] * MAPS, np.exp(0.6j)
    expected = (1 + turn) / 2 * clean + (1 - turn) / 2 * np.roll(clean, 20, axis=-2)
    assert_close(coil_images(scan({"two-shots": 0.6})), expected)


def test_motion_joins_the_lines_of_two_positions():
    moved = scan({}, images=np.roll(IMAGES, 3, axis=-2), maps=np.roll(MAPS, 3, axis=-2))
    found = scan({"motion": 3})
    assert_close(found[:, :, :22], scan({})[:, :, :22])
    assert_close(found[:, :, 23:], moved[:, :, 23:])


def test_hann_s_window_is_a_binomial_blur():
    kernel = np.outer([1, 2, 1], [1, 2, 1])[None, None] / 16
    blurred = ndimage.convolve(IMAGES[:, None] * MAPS, kernel, mode="wrap")
    assert_close(coil_images(scan({"filter": 1})), blurred)


def test_a_filter_weights_the_noise_too():
    window = np.outer(*(signal.get_window("hamming", n) for n in GRID))
    assert_close(scan({"filter": 0.92}, noise=1), scan({}, noise=1) * window)


def test_a_gap_starts_at_the_centre_line():
    assert np.flatnonzero(~scan({"centre-gap": 3}, 0.1).any((0, 1, 3))).tolist() == [20, 21, 22]


def test_spikes_hit_only_measured_samples():
    mask = np.arange(40)[:, None] % 8 == 0
    clean = scan({}, 0.1, mask=mask)
    added = abs(scan({"spikes": 0.5}, 0.1, mask=mask) - clean)
    assert np.count_nonzero(added, axis=(2, 3)).tolist() == [[3] * 3] * 2
    assert not (added * ~mask).any()
    assert added[1][added[1] > 0] == pytest.approx(0.5 * abs(clean[1]).max(), rel=1e-4)


def test_a_zipper_is_one_column_of_the_image():
    added = coil_images(scan({"zipper": 2}) - scan({}))
    energy = (abs(added) ** 2).sum((0, 1, 2))
    assert energy[24 - 48 // 8] == pytest.approx(energy.sum())
    assert energy.sum() == pytest.approx(4 * np.sum(abs(IMAGES) ** 2), rel=1e-3)


def test_readouts_get_phases_and_gains_that_all_coils_share(rng):
    ones = np.ones((1, 2, 5000, 3), np.complex64)
    phases, gains = flaws.line_phases(ones, 0.2, rng), flaws.spoke_gains(ones, 0.05, rng)
    for found in (phases, gains):
        np.testing.assert_array_equal(found, found[:, :1, :, :1] * ones)
    assert abs(phases) == pytest.approx(1)
    assert np.angle(phases).std() == pytest.approx(0.2, rel=0.03)
    assert np.mean(abs(gains - 1) ** 2) == pytest.approx(0.05**2, rel=0.05)


def test_the_wrong_arrays():
    assert_close(scan({"coil-images": None}), IMAGES[:, None] * MAPS)
    assert_close(flaws.add_flaws("maps", MAPS, {"flipped-maps": None}), MAPS[:, ::-1])


def test_delays_move_each_spoke_by_whole_samples():
    """The first spoke runs along x, and the eleventh along y."""
    pytest.importorskip("finufft")
    late, clean = (scan(chosen, trajectory=SPOKES) for chosen in ({"gradient-delays": 4}, {}))
    assert_close(late[:, :, 0, 4:], clean[:, :, 0, :-4])
    assert_close(late[:, :, 10, 2:], clean[:, :, 10, :-2])


def test_wrong_angles_that_double_the_step_measure_every_second_spoke():
    pytest.importorskip("finufft")
    turned, clean = (scan(chosen, trajectory=SPOKES) for chosen in ({"wrong-angles": 9}, {}))
    assert_close(turned[:, :, :10], clean[:, :, ::2])


def test_motion_between_spokes():
    pytest.importorskip("finufft")
    point, one = np.zeros((2, *GRID), np.complex64), np.ones((1, *GRID))
    point[:, 15, 30] = 1
    found = scan({"motion": 3}, 0, point, one, trajectory=SPOKES)
    moved = scan({}, 0, np.roll(point, 3, axis=-2), one, trajectory=SPOKES)
    assert_close(found[:, :, 12:], moved[:, :, 12:])


@pytest.mark.parametrize("name", [n for n, flaw in flaws.FLAWS.items() if flaw.target != "maps"])
def test_each_flaw_changes_a_volume_and_leaves_its_arguments(name):
    images, maps, more = phantom((6, 9, 8), 2), coil_maps(2, (6, 9, 8)), {}
    if flaws.FLAWS[name].target == "trajectory":
        pytest.importorskip("finufft")
        more["trajectory"] = np.stack([radial(9, 12, 3)] * 2)
    clean, found = (scan(chosen, 0.1, images, maps, **more) for chosen in ({}, {name: 1}))
    assert (found.shape, found.dtype) == (clean.shape, np.complex64)
    assert not np.allclose(found, clean)
    np.testing.assert_array_equal(scan({}, 0.1, images, maps, **more), clean)


@pytest.mark.parametrize(
    ("chosen", "trajectory", "cause"),
    [
        ({"ghosts": None}, None, "choose from"),
        ({"filter": 2}, None, "from 0 to 1"),
        ({"motion": np.nan}, None, "not nan"),
        ({"coil-images": 3}, None, "no size"),
        ({"wrong-angles": None}, None, "needs a radial"),
        ({"centre-gap": None}, SPOKES, "needs a Cartesian"),
    ],
)
def test_impossible_flaws_are_refused(chosen, trajectory, cause):
    with pytest.raises(UsageError, match=cause):
        scan(chosen, trajectory=trajectory)
