import json

import numpy as np
import pytest

from mrisbl.benchmark.suites.active import learning_curve, simulate
from mrisbl.formats.tables import LabelledTable, read_table
from mrisbl.inference.potentials import Gaussian


def final_error(table, strategy, budget, seeds):
    runs = [learning_curve(table, strategy, Gaussian(), budget, seed) for seed in range(seeds)]
    return np.mean([errors[budget] for errors in runs])


def test_a_user_s_table(cli, tmp_path):
    table = simulate(40, 2)
    np.savetxt(tmp_path / "cases.csv", np.c_[table.features, table.labels], delimiter=",")
    options = "--seeds", 2, "--prior", "laplace", "--json"
    record = json.loads(cli("benchmark", "active", "cases.csv", *options).stdout)
    last = record["tables"]["At the last label"]
    assert [(row["strategy"], row["labels"]) for row in last] == [
        ("information", 20),
        ("uncertainty", 20),
        ("random", 20),
    ]
    assert (tmp_path / "mrisbl_benchmark" / "active.png").exists()


def test_a_class_of_one_is_refused(cli, tmp_path):
    (tmp_path / "cases.csv").write_text("1,2,a\n3,4,a\n5,6,b\n")
    assert "at least 2" in cli("benchmark", "active", "cases.csv", exit_code=3).stderr


def test_the_units_of_a_feature_do_not_matter():
    table = simulate(300, 3)
    other = LabelledTable(table.features * [1e-6, 1, 1e6] + [0, 50, 0], table.labels)
    assert final_error(other, "information", 15, 1) == final_error(table, "information", 15, 1)


def test_information_beats_chance_on_simulated_cases():
    table = simulate(1000, 10)
    assert final_error(table, "information", 40, 3) < final_error(table, "random", 40, 3)


@pytest.mark.slow
def test_information_beats_chance_on_adult(scans):
    table = read_table(scans / "adult_a9a.mat")
    assert final_error(table, "information", 300, 3) < final_error(table, "random", 300, 3)
