import json
import sys
from pathlib import Path

import pytest
from PIL import Image

from mrisbl.benchmark import suites

SUITE = '''
"""A toy."""
import click
import numpy as np
from mrisbl.benchmark.results import Chart, Results, Table

OVERVIEW = {overview}
PARAMETERS = [click.Argument(["files"], nargs=-1), click.Option(["--size"], default=3)]

def run(quick, progress, files, size):
    progress(1.0)
    rows = [
        dict(method="$a_$", size=size, error_percent=np.float32(1.5)),
        dict(method="peer", size=size, note="missing"),
    ]
    charts = [Chart("size", "error_percent", "method", True), Chart("method", "error_percent")]
    return Results(dict(quick=str(quick), size=size), [Table("Errors", rows, charts)], dict(p=None))
'''


@pytest.fixture(autouse=True)
def toy_suites(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("suites")
    for name, overview in (("toy", True), ("extra", False)):
        (folder / f"{name}.py").write_text(SUITE.format(overview=overview))
    monkeypatch.setattr(suites, "__path__", [str(folder)])
    yield
    for name in ("toy", "extra"):
        sys.modules.pop(f"{suites.__name__}.{name}", None)


def test_overview_is_one_table_of_the_suites_that_opt_in(cli):
    lines = [line.split() for line in cli("benchmark").stdout.splitlines()]
    assert lines == [["suite", "measure", "value"], ["toy", "quick", "True"], ["toy", "size", "3"]]
    assert Image.open("mrisbl_benchmark/toy.png").width > 500


def test_suite_takes_its_options_and_records_them(cli):
    record = json.loads(cli("benchmark", "extra", "a.h5", "--size", 5, "--json", "-o", "o").stdout)
    assert record == json.loads(Path("o/extra.json").read_text())
    assert record["options"] == {"quick": False, "files": ["a.h5"], "size": 5}
    assert record["tables"]["Errors"][0]["error_percent"] == 1.5
    assert record["versions"]["p"] is None
    assert record["hardware"]["cores"] >= 1


def test_earlier_results_need_overwrite(cli):
    assert "missing" in cli("benchmark", "toy").stdout
    assert "--overwrite" in cli("benchmark", exit_code=2).stderr
    assert list(json.loads(cli("benchmark", "--overwrite", "--json").stdout)["suites"]) == ["toy"]


@pytest.mark.parametrize("words", [["nothing"], ["--json", "toy"], ["toy", "-o", "file/below"]])
def test_wrong_usage_is_refused_before_any_work(cli, words):
    Path("file").touch()
    assert len(cli("benchmark", *words, exit_code=2).stderr.splitlines()) == 1
