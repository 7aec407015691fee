import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from mrisbl.cli.main import main
from mrisbl.errors import StoppedError
from mrisbl.run.plan import Plan
from tests.cluster.support import write_scan


def solved_in(folder, *size):
    write_scan(folder / "k.h5", *size)
    arguments = ["recon", str(folder / "k.h5"), "-o", str(folder / "whole"), "--threads", "1"]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    return folder


@pytest.fixture(scope="session")
def short_original(tmp_path_factory):
    return solved_in(tmp_path_factory.mktemp("short"))


@pytest.fixture(scope="session")
def long_original(tmp_path_factory):
    return solved_in(tmp_path_factory.mktemp("long"), 24, (96, 96))


@pytest.fixture
def whole(cli, short_original):
    """k.h5 of four slices, and its result in the folder `whole`."""
    shutil.copytree(short_original, Path(), dirs_exist_ok=True)


@pytest.fixture
def long_scan(cli, long_original):
    """The same with enough work to be interrupted."""
    shutil.copytree(long_original, Path(), dirs_exist_ok=True)


@pytest.fixture
def before_each_unit(monkeypatch):
    """Takes a function that is then called with each unit, before it is read to be solved."""
    read = Plan.read

    def install(action):
        def watched(plan, unit):
            action(unit)
            return read(plan, unit)

        monkeypatch.setattr(Plan, "read", watched)

    return install


@pytest.fixture
def interrupted(cli, whole, before_each_unit):
    """The folder `out` with two of the four slices. Its function lists those solved later."""

    def stop(unit):
        if unit.index >= (2,):
            raise StoppedError("stopped")

    before_each_unit(stop)
    cli("recon", "k.h5", "-o", "out", "--threads", 1, exit_code=75)
    solved = []
    before_each_unit(lambda unit: solved.append(unit.index[0]))
    return lambda: solved
