"""The cache of compiled kernels. A file in a folder's place blocks it, even for root."""

import importlib
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import event

from mrisbl.linalg.cpu import cache

HELPER = "import numba\n@numba.njit\ndef step(): return {}\n"
KERNEL = """
from helper import step
from mrisbl.linalg.cpu.cache import compiled
@compiled()
def advance(x): return x + step()
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    (tmp_path / "install").mkdir()
    (tmp_path / "install/helper.py").write_text(HELPER.format(1))
    (tmp_path / "install/kernel.py").write_text(KERNEL)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    numba.config.reload_config()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path / "install")
    return tmp_path / "install"


def start(x=1):
    """Like a new process: the kernel's result, and whether it came from the cache."""
    cache._digest_of_sources.cache_clear()
    with event.install_recorder("numba:compile") as compilations:
        result = importlib.import_module("kernel").advance(x)
    del sys.modules["kernel"], sys.modules["helper"]
    return result, not compilations.buffer


@pytest.mark.skipif(sys.platform == "win32", reason="its cache folder does not follow HOME")
@pytest.mark.parametrize("blocked", range(3))
def test_the_first_writable_folder_is_used(install, tmp_path, blocked):
    folders = [install / "__pycache__", tmp_path / "home"]
    for folder in folders[:blocked]:
        folder.touch()
    assert [start(), start()] == [(2, False), (2, blocked < len(folders))]
    used = [folder for folder in folders if list(folder.rglob("*.nbc"))]
    assert used == folders[blocked : blocked + 1]


def test_a_changed_helper_is_noticed(install):
    assert start() == (2, False)
    (install / "helper.py").write_text(HELPER.format(5))
    assert start() == (6, False)


def test_a_damaged_file_does_not_stop_a_run(install, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    numba.config.reload_config()
    start()
    [path] = (tmp_path / "chosen").rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:-100])
    assert start() == (2, False)


def test_versions_share_no_index(install):
    """Two jobs that added to one index at once could both take the same file."""
    assert [start(1), start(0.5)] == [(2, False), (1.5, False)]
    assert len(list(install.rglob("*.nbi"))) == len(list(install.rglob("*.nbc"))) == 2


def test_arguments_of_one_kind_have_one_type():
    square = np.ones((4, 4), np.float32)
    arrays = [square, square + 1, square.T, square[::2], square[0], square.astype(float)]
    arrays.append(np.frombuffer(bytes(16), np.float32))
    values = [*arrays, 1, 2, True, 1.0, np.float32(1), (0,), (1,), (0, 0), ((0,), square)]
    for a in values:
        for b in values:
            assert (cache._kind(a) == cache._kind(b)) == (numba.typeof(a) == numba.typeof(b))


@pytest.mark.slow
def test_jobs_that_start_together_with_different_types(install):
    program = "from kernel import advance; print(advance({}))"

    def jobs():
        commands = ([sys.executable, "-c", program.format(x)] for x in (1, 1, 0.5, 1j))
        running = [subprocess.Popen(c, cwd=install, stdout=subprocess.PIPE) for c in commands]
        return [job.communicate()[0].decode().strip() for job in running]

    assert jobs() == jobs() == ["2", "2", "1.5", "(1+1j)"]
    assert len(list(install.rglob("*.nbc"))) == 3
