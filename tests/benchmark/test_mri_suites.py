import json
import shutil

import numpy as np
import pytest

from mrisbl.benchmark import peers
from mrisbl.benchmark.cases import Size, phantom_case
from mrisbl.benchmark.suites import mri, speed
from mrisbl.benchmark.suites.speed import Stack, fft_share, race
from mrisbl.linalg.fft import fft, ifft

TINY = Size(32, 2)


@pytest.fixture
def no_peers(monkeypatch):
    for name in ("bart_version", "sigpy_version"):
        monkeypatch.setattr(peers, name, lambda: None)


@pytest.fixture
def scan(cli):
    cli("simulate", "--matrix", "32,40", "--coils", 3, "--slices", 3, "-o", "full.h5")
    return "full.h5"


def tables(cli, *arguments):
    return json.loads(cli("benchmark", *arguments, "--json").stdout)["tables"]


def by_method(cli, *arguments):
    rows, _ = tables(cli, "mri", *arguments).values()
    return {row["method"]: row for row in rows}


def test_a_user_s_scan_scores_as_in_recon_and_eval(cli, scan, no_peers, monkeypatch):
    monkeypatch.delitem(mri.SETTINGS, "CoFEM, published")  # by far the slowest
    cli("mask", "--matrix", "32,40", "--acceleration", 2, "-o", "mask.npy")
    rows = by_method(cli, scan, "--mask", "mask.npy", "--slice", 0)
    cli("recon", scan, "--mask", "mask.npy", "--slices", 0, "-o", "out")
    score = json.loads(cli("eval", "out", "--reference", scan, "--json").stdout)["overall"]
    ours = rows["default"]
    assert ours["acceleration"] == 2
    assert ours["error_percent"] == pytest.approx(score["object"]["nrmse_percent"], rel=0.03)
    coverage = score["error_bars"]["coverage95_percent"]
    assert ours["in_95_percent_interval"] == pytest.approx(coverage, abs=1.5)
    assert ours["error_percent"] < rows["zero-filled"]["error_percent"]
    assert "each contrast alone" not in rows
    assert rows["BART, tuned"]["note"] == rows["SigPy, tuned"]["note"] == "missing"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--axes", "coil,y,x"], "name the files"),
        (["full.h5", "--slice", 3], "0 to 2"),
        (["full.h5", "--mask", "mask.npy", "--acceleration", 2], "leave out"),
        (["full.h5", "--acceleration", 500], "1 to 32"),
    ],
)
def test_contradictions_are_refused(cli, scan, arguments, cause):
    assert cause in cli("benchmark", "mri", *arguments, exit_code=2).stderr


def test_an_undersampled_scan_is_no_reference(cli):
    kspace = phantom_case(TINY).undersampled("lines", 2).measurement.kspace
    np.save("part.npy", kspace[0])
    failure = cli("benchmark", "mri", "part.npy", "--axes", "coil,y,x", exit_code=3)
    assert "fully sampled" in failure.stderr


def test_ffts_are_counted_in_coil_images(monkeypatch):
    def there_and_back(unit, settings, rng):
        ifft(fft(unit.kspace, (-1, -2)), (-2,))

    monkeypatch.setattr("mrisbl.benchmark.cases.reconstruct_unit", there_and_back)
    monkeypatch.setattr("mrisbl.benchmark.cases.warm_up", lambda unit: None)
    assert fft_share(phantom_case(Size(32, 3, 2)))["FFTs"] == 12


def test_the_solver_s_ffts_are_seen():
    row = fft_share(phantom_case(TINY).undersampled("lines", 2))
    assert row["FFTs"] > 50


def test_each_size_grows_tenfold():
    base = Stack(Size(160, 4))
    assert base.tenfold("matrix") == Stack(Size(512, 4))
    assert base.tenfold("coils") == Stack(Size(160, 40))
    assert base.tenfold("contrasts") == Stack(Size(160, 4, 10))
    assert base.tenfold("slices") == Stack(Size(160, 4), 10)


@pytest.mark.slow
def test_the_race_runs_without_bart(no_peers):
    row = race(phantom_case(TINY).undersampled("lines", 1.5), 2, 1)
    assert row["note"] == "BART is missing"
    assert 0 < row["error_percent"] < 15


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_the_race_on_a_volume_with_maps(cli):
    cli("simulate", "--matrix", "16,20,24", "--coils", 2, "-o", "k.h5", "--save-maps", "maps.h5")
    arguments = "speed", "k.h5", "--maps", "maps.h5", "--acceleration", 1.5
    (row,) = tables(cli, *arguments)[speed.RACE]
    assert max(row["error_percent"], row["BART_best_error_percent"]) < 20


@pytest.mark.slow
def test_every_part_of_speed(cli, monkeypatch):
    sizes = {
        "RACES": [(TINY, "poisson", 2)],
        "SMALL": Stack(Size(64, 2)),
        "TEN_SLICES": Stack(Size(64, 2)),
        "FOR_CORES": (Stack(Size(64, 2), 2), Stack(Size(64, 2))),
        "PAPER_SIZE": Stack(Size(32, 1)),
    }
    for name, size in sizes.items():
        monkeypatch.setattr(speed, name, size)
    found = tables(cli, "speed")
    assert [row["tenfold"] for row in found[speed.GROWTH][1:]] == ["matrix", "coils", "contrasts"]
    assert found[speed.PAPER][-1]["peak_mb"] == pytest.approx(1024**2 * 4e-6)
    assert len(found) == 8
