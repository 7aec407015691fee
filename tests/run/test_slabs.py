from pathlib import Path

import h5py
import numpy as np
import pytest

import mrisbl
from mrisbl.formats.result import open_result
from mrisbl.linalg.fft import to_kspace
from mrisbl.mri import volumes
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

GRID, AXES = (20, 24, 36), "contrast,coil,z,y,x"


@pytest.fixture(autouse=True)
def thin_slabs(monkeypatch):
    monkeypatch.setattr(volumes, "THICKEST", 16)


@pytest.fixture
def volume(rng):
    truth, maps = phantom(GRID), coil_maps(4, GRID)
    mask = make_mask("poisson", GRID, 2, calibration=10, rng=rng)
    return truth, maps, acquire(truth, maps, 0.01, rng), mask


def error(image, truth):
    return np.linalg.norm(abs(image) - abs(truth)) / np.linalg.norm(truth)


def save(kspace, axes=AXES, **attributes):
    with h5py.File("k.h5", "w") as file:
        file["kspace"] = kspace
        file["kspace"].attrs.update(axes=axes, **attributes)


@pytest.mark.parametrize("length", [16, 17, 37, 255])
def test_slabs_keep_each_plane_once(length):
    cut = volumes.cut_slabs((8, 8, length), 1, range(length))
    assert [x for slab in cut for x in slab.kept] == list(range(length))
    assert all(set(slab.kept) <= set(slab.solved) and len(slab.solved) % 2 == 0 for slab in cut)


@pytest.mark.parametrize("first_sample", [0, 11])
def test_cutting_and_joining_is_exact_even_through_a_file(cli, monkeypatch, rng, first_sample):
    monkeypatch.setattr(volumes, "BATCH_BYTES", 1)
    monkeypatch.setattr(volumes, "SPOOL_BYTES", 1)
    grid = (7, 10, 37)
    maps = coil_maps(3, grid)
    kspace = np.stack([acquire(phantom(grid, 2), maps, 0.1, rng) for _ in range(2)])
    mask = (rng.random((2, 2, 7, 10, 1)) < 0.7) & (np.arange(37) >= first_sample)
    save(kspace := kspace * mask[:, :, None], f"frame,{AXES}")
    np.save("maps.npy", maps)
    cli("recon", "k.h5", "--maps", "maps.npy", "--method", "zero-filled", "-o", "out")
    axes = (-3, -2, -1)
    images = np.fft.fftshift(
        np.fft.ifftn(np.fft.ifftshift(kspace, axes), None, axes, "ortho"), axes
    )
    expected = (images * maps.conj()).sum(2) / (abs(maps) ** 2).sum(0)
    result = open_result(Path("out"))
    np.testing.assert_allclose(result.read("mean"), expected, atol=1e-5)
    np.testing.assert_array_equal(result.read("mask"), mask)


@pytest.mark.parametrize("first_sample", [0, 10])
@pytest.mark.slow
def test_slabs_match_the_whole_volume_without_seams(monkeypatch, volume, first_sample):
    truth, _, kspace, mask = volume
    mask = mask & (np.arange(GRID[-1]) >= first_sample)
    monkeypatch.setattr(volumes, "THICKEST", 24 if first_sample else 16)
    cut = mrisbl.reconstruct(kspace, mask, axes=AXES)
    kept = [unit["x"] for unit in cut.diagnostics["units"]]
    assert kept == ([[0, 17], [18, 35]] if first_sample else [[0, 11], [12, 23], [24, 35]])
    monkeypatch.setattr(volumes, "THICKEST", 48)
    whole = mrisbl.reconstruct(kspace, mask, axes=AXES)
    assert error(cut.mean, truth) < 1.15 * error(whole.mean, truth) < 0.2
    seams = (..., np.ravel(kept)[1:-1])
    assert error(cut.mean[seams], truth[seams]) < 1.3 * error(whole.mean[seams], truth[seams])
    assert np.linalg.norm(cut.mean - whole.mean) < 0.12 * np.linalg.norm(truth)  # the phase too
    covered = abs(abs(cut.mean) - abs(truth)) < 1.96 * cut.magnitude_std
    assert covered[abs(truth) > 0.1].mean() > 0.88


def test_gaps_along_x_keep_a_volume_whole(volume, rng):
    truth, maps, kspace, _ = volume
    mask = rng.random(GRID) < 0.7
    images = mrisbl.reconstruct(kspace, mask, axes=AXES, maps=maps)
    assert len(images.diagnostics["units"]) == 1 and error(images.mean, truth) < 0.08


@pytest.mark.parametrize(("noise", "given"), [(0, None), (0.01, None), (0.01, 0.01)])
@pytest.mark.slow
def test_slabs_of_air(volume, rng, noise, given):
    truth, maps, _, mask = volume
    truth[..., :20] = truth[..., 33:] = 0
    images = mrisbl.reconstruct(acquire(truth, maps, noise, rng), mask, axes=AXES, noise=given)
    assert images.diagnostics["converged"] and np.isfinite(images.variance).all()
    assert abs(images.mean[..., :12]).max() < 0.05 and error(images.mean, truth) < 0.15


@pytest.mark.slow
def test_planes_that_are_exactly_zero(volume):
    truth, maps, _, mask = volume
    plane = to_kspace(truth[..., 18] * maps[..., 18], (-2, -1))[None, ..., None]
    kspace = np.repeat(plane, 32, -1)  # flat along x, so its centre must be vouched for
    images = mrisbl.reconstruct(kspace, mask[..., 0], axes=AXES, centre_in_corner="none")
    assert abs(images.mean[..., :8]).max() < 1e-4
    assert error(images.mean[..., 16] / 32**0.5, truth[..., 18]) < 0.2


@pytest.mark.parametrize("with_mask", [False, True])
@pytest.mark.slow
def test_an_oversampled_asymmetric_readout(cli, volume, rng, with_mask):
    """A mask that varies along x keeps the oversampling in until the slabs are chosen."""
    truth, maps, _, mask = volume
    wide = [np.pad(a, [(0, 0)] * 3 + [(18, 18)], "edge") for a in (truth, maps)]
    mask = mask[..., :1] & (np.arange(72) >= 12)
    save(acquire(*wide, 0.01, rng) * mask, crop=GRID)
    np.save("mask.npy", mask)
    cli("recon", "k.h5", "-o", "out", "--save-maps", *["--mask", "mask.npy"] * with_mask)
    assert error(open_result(Path("out")).read("mean"), truth) < 0.13


@pytest.mark.slow
def test_the_command_agrees_with_the_api_on_any_number_of_threads(cli, volume):
    kspace = volume[2] * volume[3]
    save(kspace)
    Path("quick.toml").write_text("iterations = 2\ndraws = 2")
    cli("recon", "k.h5", "-o", "out", "--threads", 3, "--save-draws", "--config", "quick.toml")
    images = mrisbl.reconstruct(kspace, axes=AXES, threads=1, iterations=2, draws=2)
    for name in ("mean", "variance", "draws"):
        np.testing.assert_array_equal(open_result(Path("out")).read(name), getattr(images, name))


@pytest.mark.parametrize(("partitions", "measured"), [(2, 2), (8, 6)])
def test_thin_volumes_calibrate(partitions, measured, rng):
    grid = (partitions, 48, 40)
    truth = np.repeat(phantom(grid[1:])[:, None], partitions, 1)
    truth *= np.linspace(0.8, 1, partitions, dtype=np.float32)[:, None, None]
    lines = np.arange(48) - 24
    mask = np.outer(
        np.arange(partitions) >= partitions - measured, (lines % 2 == 0) | (abs(lines + 0.5) < 12)
    )
    kspace = acquire(truth, coil_maps(6, grid), 0.01, rng) * mask[..., None]
    result = mrisbl.reconstruct(kspace, axes=AXES)
    assert result.verdict == "passed" and error(result.mean, truth) < 0.05
