from pathlib import Path

import pytest

from mrisbl.run import job
from mrisbl.run.failures import StoppedError
from tests.cluster.support import write_scan


@pytest.fixture
def whole(cli):
    """k.h5 of four slices, and its result in the folder `whole`."""
    write_scan("k.h5")
    cli("recon", "k.h5", "-o", "whole")


@pytest.fixture
def long_scan(cli):
    """The same with enough work to be interrupted."""
    write_scan("k.h5", 24, (96, 96))
    cli("recon", "k.h5", "-o", "whole")


@pytest.fixture
def before_each_unit(monkeypatch):
    """Takes a function that is then called with each unit, before it is solved."""
    solve_unit = job.solve_unit

    def install(action):
        def watched(job, plan, seen, unit, progress):
            action(unit)
            return solve_unit(job, plan, seen, unit, progress)

        monkeypatch.setattr(job, "solve_unit", watched)

    return install


@pytest.fixture
def interrupted(cli, whole, before_each_unit):
    """The folder `out` with two of the four slices. Its function lists those solved later."""

    def stop(unit):
        if unit.index >= (2,):
            raise StoppedError("stopped")

    before_each_unit(stop)
    cli("recon", "k.h5", "-o", "out", "--threads", 1, exit_code=75)
    log = Path("solved.txt")  # units may be solved in other processes
    log.touch()

    def note(unit):
        with log.open("a") as file:
            file.write(f"{unit.index[0]}\n")

    before_each_unit(note)
    return lambda: sorted(map(int, log.read_text().split()))
