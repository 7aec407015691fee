"""`--device cuda` against the CPU: on a GPU, and on a stand-in that refuses to mix with NumPy."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from mrisbl.benchmark.cases import Size
from mrisbl.benchmark.suites.awkward import folded_case, regular
from mrisbl.errors import UsageError
from mrisbl.inference import posterior, warm_start
from mrisbl.linalg import devices
from mrisbl.linalg.cg import conjugate_gradients
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.design.greedy import design_mask, design_next
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import make_settings
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

SHORT = {"iterations": 2, "cg_steps": 3}
IMAGES = ("mean", "variance", "magnitude_std", "phase_std", "maps", "sets", "draws")


@pytest.fixture
def stand_in(monkeypatch):
    """Arrays on a second device of `array_api_strict`, which cannot be read during CG."""
    strict = pytest.importorskip("array_api_strict")
    cupy = Mock(asarray=lambda a: strict.asarray(a, device=strict.Device("device1")))
    cupy.cuda.Stream = lambda non_blocking: nullcontext()
    cupy.cuda.runtime.memGetInfo.return_value = (1 << 30, 1 << 30)
    cupy.get_default_memory_pool().free_bytes.return_value = 0
    monkeypatch.setattr(devices, "_cupy", lambda: cupy)
    monkeypatch.setattr(devices, "_thread", SimpleNamespace())

    def unread(*arguments):
        cupy.solved_on(arguments[1].device)
        with monkeypatch.context() as inside:
            for name in ("__bool__", "__float__", "__int__", "__dlpack__"):
                inside.setattr(type(strict.asarray(0)), name, None)
            return conjugate_gradients(*arguments)

    for module in (posterior, warm_start):
        monkeypatch.setattr(module, "conjugate_gradients", unread)
    return cupy


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    cupy = request.getfixturevalue("stand_in") if request.param == "stand-in" else None
    yield
    assert not cupy or "device1" in str(cupy.solved_on.call_args)


def scan(grid=(40, 27), contrasts=2, coils=4, acceleration=1.5, give_maps=False, real=False):
    rng, maps, images = np.random.default_rng(1), coil_maps(coils, grid), phantom(grid, contrasts)
    kspace = acquire(abs(images) if real else images, maps, 0.01, rng)
    mask = np.stack(
        [make_mask("lines", grid, acceleration, calibration=12, rng=rng) for _ in images]
    )
    # Uneven noise makes the solver whiten the coils.
    kspace[:, 0] += 0.02 * rng.standard_normal(kspace[:, 0].shape)
    kspace *= mask[:, None]
    return Measurement(kspace, mask.astype(np.uint16), maps=maps if give_maps else None)


def solve(measurement, **settings):
    return reconstruct_unit(measurement, make_settings(settings), np.random.default_rng(0))


def agree(measurement, **settings):
    expected, found = (solve(measurement, **settings, device=name) for name in ("cpu", "cuda"))
    for name in IMAGES:
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert type(ours) is type(theirs)
        if theirs is not None:
            assert ours.dtype == theirs.dtype
            assert np.linalg.norm(ours - theirs) <= 0.01 * np.linalg.norm(theirs), name
    assert found.diagnostics.noise_std == pytest.approx(expected.diagnostics.noise_std, rel=0.01)
    return found


def test_the_default_with_its_self_check(device):
    assert agree(scan((64, 27), acceleration=1.2)).diagnostics.self_check


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "paper", "levels": 2},
        {"preset": "differences", "draws": 11},
        {"draws": 3},
        {"method": "vb"},
        {"method": "map"},
        {"method": "sense"},
    ],
    ids=str,
)
def test_other_methods(device, settings):
    short = {"cg_steps": 3} if settings.get("method") == "sense" else SHORT
    agree(scan(), **short, **settings)


@pytest.mark.parametrize(
    "kind",
    [
        {"coils": 1},
        {"coils": 12},
        {"give_maps": True},
        {"contrasts": 6},
        {"grid": (5, 20, 16), "contrasts": 1},
    ],
    ids=str,
)
def test_other_scans(device, kind):
    agree(scan(**kind), **SHORT, self_check=False)


def test_two_sets_of_maps(device):
    folded = regular(folded_case(Size(48, 8)), 2, 24).measurement
    assert agree(folded, **SHORT, self_check=False).diagnostics.map_sets == 2


def test_real_images(device):
    agree(scan(contrasts=1, real=True), **SHORT, preset="differences", real=True)


@pytest.mark.slow
def test_designs(device):
    lines, full, sparse = GridCandidates((24,)), *(scan((24, 16), 1, 2, r) for r in (1, 1.5))
    for design, unit, amount in ((design_mask, full, 2.4), (design_next, sparse, 2)):
        extras = {"centre": 8} if design is design_mask else {}
        expected, found = (
            design([(unit, None)], lines, amount, **extras, device=name).order
            for name in ("cpu", "cuda")
        )
        assert [c.candidate for c in found] == [c.candidate for c in expected]
        assert found[-1].gain == pytest.approx(expected[-1].gain, rel=0.01)


@pytest.mark.gpu
def test_slices_on_their_own_streams_do_not_disturb_each_other():
    units = [scan((128, 96), acceleration=2 + k / 8) for k in range(12)]
    alone = [solve(unit, device="cuda").mean for unit in units]
    with ThreadPoolExecutor(6) as pool:
        side_by_side = list(pool.map(lambda unit: solve(unit, device="cuda").mean, units))
    np.testing.assert_allclose(side_by_side, alone, atol=1e-4 * np.abs(alone).max())


def test_non_cartesian_data_are_refused(stand_in, rng):
    points, samples = rng.uniform(-0.5, 0.5, (8, 8, 2)), np.ones((1, 1, 8, 8), np.complex64)
    with pytest.raises(UsageError, match="non-Cartesian"):
        solve(Measurement.along(points, samples, (8, 8)), device="cuda")


def test_only_as_many_slices_start_as_the_device_holds(stand_in, cli):
    np.save("k.npy", np.stack([scan(contrasts=1, acceleration=2).kspace[0]] * 2))
    stand_in.cuda.runtime.memGetInfo.return_value = (1 << 20, 1 << 30)
    options = ["--axes", "slice,coil,y,x", "--method", "sense", "--threads", 2, "--json"]
    assert '"units_at_once":1' in cli("recon", "k.npy", *options, "--device", "cuda").stdout


@pytest.mark.parametrize("command", [["recon"], ["design", "-R", 2, "-o", "mask.npy"]])
@pytest.mark.parametrize(
    ("cupy", "message"),
    [(None, "mrisbl[gpu]"), ("raise RuntimeError('no driver\\nat all')", "GPU (no driver)")],
)
def test_one_line_without_a_gpu(cli, tmp_path, monkeypatch, command, cupy, message):
    np.save("k.npy", scan(acceleration=1).kspace[0])
    monkeypatch.setattr(devices, "_cupy", devices._cupy.__wrapped__)
    monkeypatch.setitem(sys.modules, "cupy", None)
    if cupy:
        (tmp_path / "cupy.py").write_text(cupy)
        monkeypatch.syspath_prepend(tmp_path)
        del sys.modules["cupy"]
    result = cli(*command, "k.npy", "--axes", "coil,y,x", "--device", "cuda", exit_code=2)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not [*tmp_path.glob("k_recon"), *tmp_path.glob("mask*")]
