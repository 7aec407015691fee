"""Spokes, images and shifted origins are recognised, and sound Cartesian k-space never is."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from mrisbl.errors import DataError
from mrisbl.formats.arrays import read_array
from mrisbl.formats.containers.stored import in_memory
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from mrisbl.simulate.trajectories import radial
from tests.formats.samples import IMAGES, KSPACE, opened, save_hdf5, to_images, to_kspace

CARTESIAN = {
    "brain_t1_8ch.cfl": {},
    "brain_poisson_8ch.cfl": {},
    "brain_pd_8ch.mat": {"axes": "x,y,coil"},
    "brain_mprage_4ch.mat": {"axes": "x,y,coil", "dataset": "kData"},
    "brain_alias_8ch.mat": {"axes": "x,y,coil"},
    "brain_gre_16ch_v73.mat": {"axes": "x,y,coil"},
    "head_sag_t1.mat": {"axes": "x,y", "dataset": "data"},
    "cardiac_10ch.h5": {"axes": "coil,x,y"},
    "ismrmrd_skyra_R3_14ch.h5": {},
    "twix_gre_2ch_2reps.dat": {},
}
FILLS_THE_VIEW = ("brain_alias_8ch.mat", "head_sag_t1.mat", "cardiac_10ch.h5")


def remarks(values, axes="coil,y,x", **options):
    """The refusal, or else the notes."""
    try:
        return " ".join(opened(in_memory(Path("k"), "k", values), axes=axes, **options).notes)
    except DataError as error:
        return f"refused: {error}"


def assert_accepted(values, axes="coil,y,x"):
    assert not re.search("refused|--", said := remarks(values, axes)), said


def noise(rng, *shape):
    return rng.normal(size=(*shape, 2)).view(complex)[..., 0]


def shifted(kspace, axes=(-2, -1)):
    return to_kspace(np.fft.ifftshift(to_images(kspace, axes), axes), axes)


def masks(rng, rows, columns):
    y, x = np.indices((rows, columns)) - np.array([rows, columns])[:, None, None] // 2
    lines = rng.random((rows, 1)) < 0.6 * (1 - abs(y) / (rows / 2)) ** 2
    points = rng.random(y.shape) < (1 - np.hypot(y / rows, x / columns)) ** 6
    return [True, y % 2 == 0, (y % 4 == 0) | (abs(y) < 12), lines & (y > -rows / 8), points]


def flawed(rng, kspace):
    """Untouched, with the echo off centre, with spikes, and with one very bright spot."""
    yield from (kspace, np.roll(kspace, 24, -1), np.roll(kspace, -24, -2))
    for gain in (0.3, 3):
        spiked = kspace.reshape(len(kspace), -1).copy()
        spiked[:, rng.choice(spiked.shape[1], 8)] += gain * abs(kspace).max() * noise(rng, 8)
        yield spiked.reshape(kspace.shape)
    images = to_images(kspace)
    for part, gain in ((0.25, 60), (0.5, 1000)):
        y, x = (int(part * size) for size in images.shape[1:])
        spot = np.zeros(images.shape[1:])
        spot[y : y + 3, x : x + 3] = gain * np.percentile(abs(images), 99)
        yield kspace + to_kspace(spot)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (".mat" in n)) for n in CARTESIAN]
)
def test_real_scans_raise_no_false_alarm_but_their_wrong_kinds_do(scans, rng, name):
    scan = opened(scans / name, **CARTESIAN[name])
    assert not any("--" in note for note in scan.notes)
    kspace = scan.read((0,) * len(scan.stack_shape)).kspace[0]
    is_full = np.count_nonzero(kspace) > 0.6 * kspace.size
    for values in flawed(rng, kspace[:4]):
        for mask in masks(rng, *scan.grid) if is_full else [kspace[0] != 0]:
            assert_accepted(values * mask)
    if is_full:
        assert "add --coil-images" in remarks(to_images(kspace))
    if name not in FILLS_THE_VIEW:
        split = shifted(kspace) * (kspace != 0)
        assert re.match("refused.*add --origin-in-corner y,x", remarks(split))


@pytest.mark.parametrize(
    "name",
    [
        "radial_cardiac_12ch.mat:rawdata",
        "radial_bricks_16ch.cfl",
        "spiral_offresonance_20ch.mat:dat",
    ],
)
def test_real_spokes_and_spirals_need_their_trajectory(scans, name):
    samples = read_array(scans / name).squeeze()
    for axes in ("x,y,coil", "y,x,coil"):
        assert "add --axes sample,shot,coil --trajectory FILE" in remarks(samples, axes)


@pytest.mark.parametrize("shape", [(1, 16, 16), (1, 24, 32), (8, 64, 48), (2, 16, 20, 24)])
def test_pure_noise_is_accepted(rng, shape):
    for _ in range(20):
        assert_accepted(noise(rng, *shape), "coil,y,x" if len(shape) == 3 else "coil,z,y,x")


@pytest.mark.parametrize("width", [0.2, 1, 2, 3, 5, 8])
def test_a_small_object_with_its_broad_kspace_is_accepted(rng, width):
    y, x = (np.indices((64, 64)) - 32) / 64
    kspace = np.exp(-16 * width**2 * (y**2 + x**2) + 1j * np.pi * (y + x))
    for mask in masks(rng, 64, 64):
        assert_accepted((kspace + 0.01 * noise(rng, 1, 64, 64)) * mask)


def spokes():
    points = radial(45, 21)
    y, x = (np.arange(size) - size // 2 for size in IMAGES.shape[1:])
    waves = [np.exp(-2j * np.pi * points[..., n, None] * at) for n, at in enumerate((y, x))]
    np.save("path.npy", points)
    return np.einsum("cyx,sty,stx->cst", IMAGES, *waves, optimize=True)


@pytest.mark.parametrize(
    ("make", "overrule"),
    [
        (spokes, "--centre-in-corner"),
        (lambda: IMAGES, "--centre-in-corner"),
        (lambda: shifted(KSPACE), "--origin-in-corner"),
    ],
)
def test_the_option_in_the_message_can_be_pasted(cli, make, overrule):
    message = cli("recon", save_hdf5("k.h5", make()), "-o", "out", exit_code=3).stderr
    assert not Path("out").exists()
    advice = re.search(r"add (--.*) \(or (--\S+) none", message)
    filled = advice[1].replace("FILE", "path.npy").replace("UNITS", "cycles-per-pixel")
    cli("info", "k.h5", *shlex.split(filled.replace("NY,NX", "39,45")))
    assert advice[2] == overrule
    cli("info", "k.h5", overrule, "none", "--origin-in-corner", "none")


def test_volumes(rng):
    images = IMAGES[:, None] * np.hanning(16)[:, None, None] ** 4
    kspace = to_kspace(images, (1, 2, 3)) + 0.01 * noise(rng, *images.shape)
    assert_accepted(kspace, "coil,z,y,x")
    assert "add --coil-images" in remarks(images, "coil,z,y,x")
    assert "add --origin-in-corner z,y " in remarks(shifted(kspace, (1, 2)), "coil,z,y,x")


def test_an_object_that_wraps_along_one_axis_gets_only_a_note():
    assert re.match("(?!refused).*add --origin-in-corner y$", remarks(shifted(KSPACE, (1,))))


def test_images_with_a_bright_rim_are_recognised():
    assert "--coil-images" in remarks(phantom((160, 160)) * coil_maps(8, (160, 160)))
