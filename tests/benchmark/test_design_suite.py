import json

import numpy as np
import pytest

from mrisbl.benchmark.suites import design
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom


@pytest.mark.slow
def test_users_files_of_two_sizes(cli, rng):
    for name, grid in (("a.npy", (40, 32)), ("b.npy", (32, 32))):
        np.save(name, acquire(phantom(grid), coil_maps(2, grid), 0.01, rng)[0])
    arguments = "benchmark design a.npy b.npy --axes coil,y,x -R 2.5 --quick --json"
    text = json.dumps(json.loads(cli(*arguments.split()).stdout))
    assert "16 of 40" in text and "13 of 32" in text and "random 4" in text


def test_one_file_is_refused(cli):
    assert "at least two" in cli("benchmark", "design", "a.npy", exit_code=2).stderr


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="the smallest gain over a usual mask is 12.6%")
def test_a_mask_from_one_subject_serves_the_others(scans):
    names = "brain_pd_8ch.mat:dcoil_full", "brain_t1_8ch.cfl", "brain_mprage_4ch.mat:kData"
    paths, axes = tuple(scans / name for name in names), ("x,y,coil", "", "x,y,coil")
    summary = design.run(True, lambda fraction: None, paths, axes, 5.0).tables[1]
    assert min(row["less_error_percent"] for row in summary.rows[1:]) >= 15
