"""The phase is as continuous as the coil images', however the units are solved."""

from pathlib import Path

import numpy as np
import pytest

import mrisbl
from mrisbl.formats.result import open_result
from mrisbl.linalg.fft import to_image
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

GRID = (40, 48)


@pytest.fixture
def stack(rng):
    """Four slices of one object. In each another coil is a little brighter than the rest."""
    maps = coil_maps(4, GRID) * np.exp(1j * np.arange(4))[:, None, None]
    gains = 1 + 0.3 * np.eye(4)[..., None, None]
    kspace = np.stack([acquire(phantom(GRID), maps * gain, 0.005, rng)[0] for gain in gains])
    return kspace.astype(np.complex64), make_mask("lines", GRID, 1.5, calibration=16, rng=rng)


def phase_errors(images, kspace):
    """From the phase of the best single virtual coil of the full data: RMS radians, each slice."""
    coil_images = np.moveaxis(to_image(kspace, (-2, -1)), 1, -1)
    inside = np.broadcast_to(abs(phantom(GRID)[0]) > 0.2, images.shape)
    # The weights that make w · coil images · conj(image) real are a null vector.
    products = (coil_images * images.conj()[..., None])[inside]
    weights = np.linalg.svd(np.hstack([products.imag, products.real]), full_matrices=False)[2][-1]
    turns = coil_images @ (weights[:4] + 1j * weights[4:]) * images.conj() * inside
    angles = np.angle(turns * np.sign(turns.real.sum()))
    return np.sqrt(np.average(angles**2, (1, 2), abs(turns)))


@pytest.mark.parametrize(
    ("axis", "settings"),
    [
        ("slice", {}),
        ("frame", {"method": "sense"}),
        ("slice", {"method": "zero-filled"}),
        ("contrast", {"independent": True}),
    ],
)
def test_no_unit_has_a_phase_of_its_own(stack, axis, settings):
    kspace, mask = stack
    mean = mrisbl.reconstruct(kspace, mask, axes=f"{axis},coil,y,x", threads=1, **settings).mean
    steps = np.angle(np.sum(mean[1:] * mean[:-1].conj(), (1, 2)))
    assert abs(steps).max() < 0.1
    assert phase_errors(mean, kspace).max() < 0.1


def test_maps_and_draws_turn_with_the_image_in_shards_and_chosen_slices(cli, stack):
    kspace, mask = stack
    np.save("k.npy", kspace * mask)
    recon = ["recon", "k.npy", "--axes", "slice,coil,y,x", "--threads", 1, "--save-maps"]
    recon += ["--save-draws", "--draws", 4]
    cli(*recon, "-o", "out", "--shard", "1/2")
    cli(*recon, "-o", "out", "--resume")
    cli(*recon, "-o", "last", "--slices", 3)
    whole, last = open_result(Path("out")), open_result(Path("last"))
    for name in ("mean", "maps", "draws"):
        np.testing.assert_array_equal(last.read(name), whole.read(name)[3:])
    coil_images = to_image(kspace, (-2, -1))
    misfit = whole.read("maps") * whole.read("mean")[:, None] - coil_images
    assert np.linalg.norm(misfit) < 0.08 * np.linalg.norm(coil_images)
    alone = mrisbl.reconstruct(kspace[:1] * mask, axes="slice,coil,y,x", draws=4)
    turn = np.exp(1j * np.angle(whole.read("mean")[0] * alone.mean[0].conj()))
    np.testing.assert_allclose(whole.read("draws")[0], alone.draws[:, 0] * turn, atol=1e-4)


def test_a_bad_slice_that_is_left_out_does_not_choose_the_reference(cli, stack):
    kspace = stack[0]
    kspace[1, 0, 20, 24], kspace[2] = np.nan, 0
    np.save("k.npy", kspace)
    cli("recon", "k.npy", "--axes", "slice,coil,y,x", "--slices", "0,3", "--method", "zero-filled")
    assert phase_errors(open_result(Path("k_recon")).read("mean"), kspace[[0, 3]]).max() < 1e-3
