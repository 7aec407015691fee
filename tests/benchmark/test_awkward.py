import json

import numpy as np
import pytest

from mrisbl.benchmark import peers
from mrisbl.benchmark.cases import Size
from mrisbl.benchmark.suites import awkward
from mrisbl.benchmark.suites.awkward import echo_case, folded_case


@pytest.fixture
def tables(cli, monkeypatch):
    monkeypatch.setattr(peers, "bart_version", lambda: None)
    return lambda *words: json.loads(cli("benchmark", "awkward", *words, "--json").stdout)["tables"]


def test_echoes_decay_at_different_rates():
    first, *_, last = echo_case(Size(32, 2, 8)).judge.reference
    left = last[first > 0.1] / first[first > 0.1]
    assert left.max() < 1 and np.ptp(left) > 0.3


@pytest.mark.slow
def test_a_user_s_scan_takes_the_folded_phantom_s_place(tables):
    np.save("head.npy", folded_case(Size(48, 6)).measurement.kspace[0])
    ((default, one_set, bart),) = tables("head.npy", "--axes", "coil,y,x").values()
    assert default["map_sets"] == 2 and default["error_percent"] < one_set["error_percent"]
    assert bart["note"] == "missing"


@pytest.mark.slow
def test_every_part(tables):
    found = tables("--quick")
    assert [row["virtual_coils"] == 32 for row in found[awkward.ARRAYS]] == [
        False,
        False,
        False,
        True,
    ]
    assert found[awkward.CENTRE][-1]["note"] == "refused"
    _, joint, _, alone = (row["error_percent"] for row in found[awkward.ECHOES])
    assert joint < alone
