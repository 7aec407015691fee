import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

from mrisbl.cli.main import main
from mrisbl.errors import UsageError
from mrisbl.linalg.devices import device_array

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """The tests fill the cores, and BLAS's threads would spin beside them."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for libraries and processes that start later
    threadpool_limits(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            device_array("cuda")
        except UsageError as error:
            pytest.skip(str(error))


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """The tests themselves fill the cores. Those of workers ask for them with --threads."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def scans():
    if "MRISBL_SCANS" not in os.environ:
        pytest.skip("set MRISBL_SCANS to the folder of public scans; see data/README.md")
    return Path(os.environ["MRISBL_SCANS"]).resolve()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run `mrisbl` in a scratch folder and check its exit code; a failure must be one line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.stderr
        if exit_code:
            assert result.stderr.splitlines()[-1].startswith("mrisbl: ")
        return result

    return run
