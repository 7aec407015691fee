import shutil

import numpy as np
import pytest

from mrisbl.benchmark import peers
from mrisbl.benchmark.bart import Bart, Recipe
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

needs_bart = pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")


def undersampled(rng, grid=(32, 40), n_contrasts=2, n_coils=3):
    truth = phantom(grid, n_contrasts)
    kspace = acquire(truth, coil_maps(n_coils, grid), 0.005, rng)
    return kspace * make_mask("lines", grid, 1.5, calibration=12, rng=rng), peers.Judge(abs(truth))


@needs_bart
@pytest.mark.parametrize(
    ("grid", "n_coils", "ecalib"),
    [((31, 40), 3, "-m1"), ((32, 40), 3, "-m2"), ((32, 40), 1, ""), ((16, 20, 24), 2, "-m1 -k4")],
)
def test_bart_returns_full_data_as_the_true_image(tmp_path, rng, grid, n_coils, ecalib):
    truth = phantom(grid, 2)
    bart = Bart(tmp_path, acquire(truth, coil_maps(n_coils, grid), 0, rng), grid)
    image, _ = bart.run(Recipe(f"{ecalib} -c0", "-R Q", 10, 1e-5))
    assert peers.Judge(abs(truth)).error_percent(image) < 3


@needs_bart
@pytest.mark.parametrize("grid", [(24, 32), (25, 32)])
def test_bart_follows_a_trajectory(tmp_path, rng, grid):
    truth = phantom(grid, 2)
    kspace = acquire(truth, coil_maps(3, grid), 0, rng)
    points = np.moveaxis(np.indices(grid), 0, -1) - np.array(grid) // 2
    bart = Bart(tmp_path, kspace, grid, trajectory=points)
    attempt = peers.try_bart(bart, peers.Judge(abs(truth)), Recipe("-m1 -c0", "-R Q", 10, 1e-5))
    assert attempt.error_percent < 3


@needs_bart
def test_bart_s_weight_beats_its_neighbours(tmp_path, rng):
    kspace, judge = undersampled(rng, n_contrasts=1)
    best = peers.tune_bart(kspace, judge)
    bart = Bart(tmp_path, kspace, kspace.shape[2:])
    for factor in (0.25, 4):
        other = Recipe(**vars(best.recipe) | {"weight": factor * best.recipe.weight})
        assert best.error_percent < peers.try_bart(bart, judge, other).error_percent < 20


@pytest.mark.slow
def test_sigpy_recovers_the_phantom(rng):
    pytest.importorskip("sigpy")
    assert peers.tune_sigpy(*undersampled(rng)).error_percent < 10


def test_a_missing_peer_gives_none(monkeypatch, rng):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(peers, "package_version", lambda name: None)
    assert peers.tune_bart(*undersampled(rng)) is None
    assert peers.tune_sigpy(*undersampled(rng)) is None
