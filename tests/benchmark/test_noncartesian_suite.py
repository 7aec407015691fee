import pytest

from mrisbl.benchmark import peers
from mrisbl.benchmark.suites import noncartesian

pytest.importorskip("finufft")


def test_suite_keeps_the_rows_of_a_missing_bart(monkeypatch):
    monkeypatch.setattr(peers, "bart_version", lambda: None)
    results = noncartesian.run(True, lambda fraction: None, (), None, [3])
    ours, theirs = results.tables[0].rows[::2], results.tables[0].rows[1::2]
    assert all(row["error_percent"] < 15 for row in ours)
    assert [row["note"] for row in theirs] == ["missing"] * 2
    assert results.headlines["operator: error against a direct sum"] < 1e-4
