import json

import pytest

from mrisbl import sbl
from mrisbl.benchmark import sparse
from mrisbl.benchmark.sparse import ARD, EXACT_EM, FAST, Experiment, dct_problem, exponents
from mrisbl.benchmark.suites import spikes


def test_exponents_are_those_of_power_laws():
    rows = [{"method": "m", "unknowns": n, "cpu_seconds": n**3, "peak_mb": n**2} for n in (8, 64)]
    (fitted,) = exponents(rows)
    assert [fitted[k] for k in ("cpu_time", "memory", "D_log_D")] == pytest.approx([3, 2, 4 / 3])


def test_missing_peer_keeps_its_row(monkeypatch):
    monkeypatch.setattr(sparse, "package_version", lambda name: None)
    monkeypatch.setattr(sparse, "METHODS", dict.fromkeys(sparse.METHODS, sparse.METHODS[EXACT_EM]))
    monkeypatch.setattr(sparse, "PROBE_COUNTS", [2])
    monkeypatch.setattr(sparse, "STEP_COUNTS", [5])
    experiment = Experiment(dct_problem, 128, 1, 128, {EXACT_EM: [128], ARD: [128]})
    comparison, growth, *_ = experiment.run(lambda fraction: None).tables
    assert {"method": ARD, "note": "missing"} in comparison.rows
    assert [row["method"] for row in growth.rows] == [EXACT_EM]
    assert growth.rows[0]["error_percent"] < 10


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "bound"), [("dct", 4), ("dense", 2.5)])
def test_quick_suite_recovers_the_signal(cli, suite, bound):
    headlines = json.loads(cli("benchmark", suite, "--quick", "--json").stdout)["headlines"]
    assert max(headlines[f"error, %: {name}"] for name in (EXACT_EM, FAST)) < bound


def test_spikes_compares_both_signs(cli, monkeypatch):
    monkeypatch.setattr(spikes, "SETTINGS", {sparse.DEFAULT: sbl.DEFAULT})
    monkeypatch.delitem(sparse.KERNELS, "Gaussian blur")
    headlines = json.loads(cli("benchmark", "spikes", "--quick", "--json").stdout)["headlines"]
    key = "error, %: exponential decay, {} sign"
    assert headlines[key.format("non-negative")] < headlines[key.format("any")]
