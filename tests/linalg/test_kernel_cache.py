"""The cache of compiled kernels. A file in a folder's place blocks it, even for root."""

import importlib
import os
import subprocess
import sys
import tempfile

import pytest

from mrisbl.linalg.cpu import cache

HELPER = "from mrisbl.linalg.cpu.cache import compiled\n@compiled()\ndef step(): return {}\n"
KERNEL = """
from helper import step
from mrisbl.linalg.cpu.cache import compiled
@compiled()
def advance(x): return x + step()
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    for name in ("install", "home", "tmp"):
        (tmp_path / name).mkdir()
    (tmp_path / "install/helper.py").write_text(HELPER.format(1))
    (tmp_path / "install/kernel.py").write_text(KERNEL)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path / "install")
    return tmp_path / "install"


def start():
    """Like a new process: the kernel's result, and whether it came from the cache."""
    cache._digest_of_sources.cache_clear()
    advance = importlib.import_module("kernel").advance
    outcome = advance(1), bool(advance.stats.cache_hits)
    del sys.modules["kernel"], sys.modules["helper"]
    return outcome


FOLDERS = ["install/__pycache__", "home/.cache/mrisbl", f"tmp/mrisbl-{os.getuid()}"]


@pytest.mark.parametrize("blocked", range(len(FOLDERS) + 1))
def test_the_first_writable_folder_is_used(install, tmp_path, blocked):
    for folder in FOLDERS[:blocked]:
        (tmp_path / folder).parent.mkdir(exist_ok=True)
        (tmp_path / folder).touch()
    assert [start(), start()] == [(2, False), (2, blocked < len(FOLDERS))]
    used = {path.parent for path in tmp_path.rglob("*.kernel")}
    assert used == {tmp_path / folder for folder in FOLDERS[blocked : blocked + 1]}


def test_a_temporary_folder_that_others_can_write_is_not_trusted(install, tmp_path):
    start()
    (install / "__pycache__").rename(tmp_path / FOLDERS[2]).chmod(0o777)
    assert start() == (2, False)


def test_a_changed_helper_is_noticed(install):
    assert start() == (2, False)
    (install / "helper.py").write_text(HELPER.format(5))
    assert start() == (6, False)


def test_a_damaged_file_is_replaced(install, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    start()
    for path in (tmp_path / "chosen").rglob("*.kernel"):
        path.write_bytes(path.read_bytes()[:-100])
    assert [start(), start()] == [(2, False), (2, True)]


@pytest.mark.slow
def test_jobs_that_start_together_with_different_types(install):
    program = "from kernel import advance as f; print(f({}), len(f.stats.cache_hits))"

    def jobs():
        commands = ([sys.executable, "-c", program.format(x)] for x in (1, 1, 0.5, 1j))
        running = [subprocess.Popen(c, cwd=install, stdout=subprocess.PIPE) for c in commands]
        return [job.communicate()[0].decode().split() for job in running]

    results = ["2", "2", "1.5", "(1+1j)"]
    assert [result for result, _ in jobs()] == results
    assert jobs() == [[result, "1"] for result in results]
    assert not list(install.rglob("*.tmp"))
