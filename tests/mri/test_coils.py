"""Coil maps and compression, against the true maps, BART and whole calibration blocks."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat

from mrisbl.benchmark.bart import Bart
from mrisbl.benchmark.cases import NOISE_STD, Case, Size, phantom_case, reconstruct
from mrisbl.benchmark.peers import Judge
from mrisbl.benchmark.suites.awkward import folded_case, regular
from mrisbl.errors import DataError
from mrisbl.formats.arrays import read_array
from mrisbl.linalg.fft import to_image
from mrisbl.mri import espirit, virtual_coils
from mrisbl.mri.calibration import calibrate
from mrisbl.mri.settings import Settings
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom

GRID = (60, 51)
LINES = np.arange(GRID[0])[:, None] - GRID[0] // 2


def scan(mask=True, coils=8, truth=None, **extras):
    truth = phantom(GRID) if truth is None else truth
    kspace = acquire(truth, coil_maps(coils, truth.shape[1:]), 0.01, np.random.default_rng(0))
    mask = np.broadcast_to(mask, truth.shape)
    return Measurement(kspace * mask[:, None], mask.astype(np.uint16), **extras)


def maps_of(measurement):
    return calibrate(measurement, None, 2).maps


def angle(maps, others=None):
    """The sine between two sets of unit maps, as a root mean square over the object."""
    others = coil_maps(len(maps), maps.shape[1:]) if others is None else others
    inside = abs(phantom(maps.shape[1:])[0]) > 0.2
    return np.sqrt(abs(np.mean(1 - abs((maps * others.conj()).sum(0)[inside]) ** 2)))


def error(case, **settings):
    return case.judge.error_percent(reconstruct(case, Settings(**settings)).mean)


@pytest.mark.parametrize("coils", [2, 8, 32])
def test_maps_are_the_true_ones_and_nowhere_cropped(coils, monkeypatch):
    monkeypatch.setattr(virtual_coils, "FEWEST_COILS", coils)
    (maps,) = maps_of(scan(coils=coils))
    assert angle(maps) < 0.025
    np.testing.assert_allclose(np.linalg.norm(maps, axis=0), 1, atol=1e-4)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_maps_agree_with_ecalib(tmp_path):
    measurement = scan(truth=phantom((60, 52)))
    Bart(tmp_path, measurement.kspace, (60, 52))
    command = ["bart", "ecalib", "-m1", "-c0", "kspace", "maps"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert angle(maps_of(measurement)[0], read_array(tmp_path / "maps.cfl").squeeze().T) < 0.025


def test_subspace_iteration_finds_what_a_full_decomposition_does(monkeypatch):
    monkeypatch.setattr(virtual_coils, "FEWEST_COILS", 20)
    quick = maps_of(scan(coils=20))[0]
    monkeypatch.setattr(espirit, "MANY_COILS", 20)
    assert angle(quick, maps_of(scan(coils=20))[0]) < 0.002


def test_a_folded_head_gets_a_second_set_of_maps():
    case = regular(folded_case(Size(64, 8)), 2, 24)
    assert error(case) < 0.5 * error(case, map_sets=1)


def test_compression_keeps_the_sources_and_drops_the_noise(rng):
    def normal(*shape):
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5

    sources = normal(64, 6)
    samples = sources @ normal(6, 500) + normal(64, 500)
    kept = virtual_coils.compression(virtual_coils.gram(samples) / 500, 500)
    assert len(kept) == 6
    assert np.linalg.norm(kept @ sources) > 0.99 * np.linalg.norm(sources)


def test_compression_changes_neither_the_error_nor_the_reported_noise(monkeypatch):
    case = phantom_case(Size(64, 32)).undersampled("lines", 2)
    result = reconstruct(case, Settings())
    assert result.diagnostics.coils_used < 16
    assert result.diagnostics.noise_std[0] == pytest.approx(NOISE_STD, rel=0.1)
    monkeypatch.setattr(virtual_coils, "FEWEST_COILS", 32)
    assert case.judge.error_percent(result.mean) < 1.02 * error(case)


@pytest.mark.parametrize(("step", "lines"), [(2, 4), (3, 6), (4, 10)])
def test_a_few_central_lines_suffice(step, lines):
    (maps,) = maps_of(scan((LINES % step == 0) | (abs(LINES + 0.5) < lines / 2)))
    assert angle(maps) < 0.04


def test_a_dense_random_centre_suffices(rng):
    radius = np.hypot(LINES, np.arange(GRID[1]) - GRID[1] // 2)
    assert angle(maps_of(scan(rng.random(GRID) < 1 / (1 + (radius / 7) ** 2)))[0]) < 0.05


def test_a_volume_with_a_small_centre():
    z, y = np.ogrid[-8:8, -12:12]
    mask = ((z + y) % 2 == 0) | ((abs(z) < 3) & (abs(y) < 3))
    assert angle(maps_of(scan(mask[..., None], 4, phantom((16, 24, 12))))[0]) < 0.08


def test_a_small_separate_scan_suffices():
    reference = 50 * scan(abs(LINES) < 5).kspace[0]
    assert angle(maps_of(scan(LINES % 2 == 0, calibration=reference))[0]) < 0.04


def test_interleaved_contrasts_need_one_pair_of_neighbouring_lines():
    mask, truth = np.stack([(LINES + c) % 2 == 0 for c in range(4)]), phantom(GRID, 4)
    with pytest.raises(DataError, match="--maps"):
        maps_of(scan(mask, truth=truth))
    assert angle(maps_of(scan(mask | (abs(LINES + 0.5) < 1), truth=truth))[0]) < 0.05


@pytest.mark.parametrize(
    "mask",
    [
        LINES % 2 == 0,
        (LINES + np.arange(GRID[1])) % 2 == 0,
        (LINES % 4 == 0) | (LINES == 1),
        np.random.default_rng(0).random(GRID) < 0.3,
        abs(LINES) > 14,
    ],
    ids=["regular", "chequered", "two lines", "evenly random", "no centre"],
)
def test_samples_that_leave_the_maps_open_are_refused(mask):
    with pytest.raises(DataError, match="--maps"):
        maps_of(scan(mask))


@pytest.mark.parametrize("axis", [0, 1], ids=["partial Fourier", "asymmetric echo"])
def test_a_missing_side_of_k_space_is_restored(axis):
    full = phantom_case(Size(64, 4))
    mask = np.indices((64, 64))[axis] >= 24
    kspace, counts = full.measurement.kspace * mask, full.measurement.counts * mask
    case = replace(full, measurement=Measurement(kspace, counts))
    assert error(case) < 0.6 * error(case, method="zero-filled")


@pytest.mark.slow
def test_a_real_folded_head_with_many_and_few_central_lines(scans):
    kspace = loadmat(scans / "brain_alias_8ch.mat")["DATA"].T[None, :, 44:212].astype(np.complex64)
    reference = np.linalg.norm(to_image(kspace, (-2, -1)), axis=1)
    full = Case(Measurement(kspace, np.ones(reference.shape, np.uint16)), Judge(reference), "")
    assert error(regular(full, 2, 24)) < 3.7
    assert error(regular(full, 2, 6)) < 4.3


def test_folded_tissue_gets_a_second_opinion_on_its_maps():
    case = regular(folded_case(Size(64, 8)), 2, 24)
    problem = calibrate(case.measurement, None, 2)
    assert problem.other_maps().shape == problem.maps.shape == (2, 8, 64, 64)
    result = reconstruct(case, Settings())
    covered = abs(abs(result.mean) - case.judge.reference) < 1.96 * result.magnitude_std
    assert 0.9 < covered[:, case.judge.inside].mean() < 0.999


def test_contrasts_solved_apart_keep_their_sets():
    case = regular(folded_case(Size(64, 8)), 2, 24)
    alone, one = reconstruct(case, Settings()), case.measurement
    kspace, counts = (np.concatenate([0 * part, part, part]) for part in (one.kspace, one.counts))
    three = replace(case, measurement=Measurement(kspace, counts))
    sets = reconstruct(three, Settings(independent=True)).sets
    assert sets.shape == (3, 2, 64, 64) and not sets[0].any()
    for found in sets[1:]:
        assert np.linalg.norm(found - alone.sets[0]) < 0.05 * np.linalg.norm(found)


def test_maps_stay_right_where_the_principal_coil_is_blind(rng):
    y, x = np.meshgrid(*[np.linspace(-1, 1, 128)] * 2, indexing="ij")
    maps = np.stack([6 * (x - 0.03 + 1j * (y + 0.02)), 1 + 0.3 * x, 0.5 * np.exp(1j * y)])
    maps, disc = (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64), np.hypot(x, y) < 0.8
    kspace = acquire(disc[None].astype(np.complex64), maps, 1e-3, rng)
    found = calibrate(Measurement(kspace, np.ones((1, 128, 128), np.uint16)), None, 1).maps[0]
    assert abs((found.conj() * maps).sum(0))[disc].min() > 0.97
