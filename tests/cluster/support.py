"""Small scans, real processes, and the comparison of results."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def write_scan(path, slices=4, grid=(40, 48), coils=4, seed=0):
    """Undersampled by 2, so it needs no mask."""
    rng = np.random.default_rng(seed)
    mask = make_mask("lines", grid, 2, calibration=min(12, grid[0] // 2), rng=rng)
    maps = coil_maps(coils, grid)
    heights = np.linspace(-0.2, 0.2, slices)
    kspace = np.stack([acquire(phantom(grid, 1, z), maps, 0.01, rng)[0] * mask for z in heights])
    with h5py.File(path, "w") as file:
        file.create_dataset("kspace", data=kspace).attrs["axes"] = ",".join(
            ["slice", "coil", *"zyx"[-len(grid) :]]
        )
    return kspace


def record(folder):
    return json.loads((Path(folder) / "recon.json").read_text())


def listing(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def parts(folder):
    return sorted(Path(folder).glob("recon.partial/*/*.npz"))


def assert_same_images(folder, reference):
    with (
        h5py.File(Path(folder) / "recon.h5") as ours,
        h5py.File(Path(reference) / "recon.h5") as theirs,
    ):
        assert set(ours) == set(theirs)
        for name in theirs:
            expected = theirs[name][()]
            np.testing.assert_allclose(
                ours[name], expected, atol=1e-5 * abs(expected).max(), rtol=0
            )


def assert_same_result(folder, reference):
    """The same images, the same other files, and nothing left over."""
    assert_same_images(folder, reference)
    names = listing(folder)
    assert names == record(folder)["files"] == record(reference)["files"]
    for name in set(names) - {"recon.h5", "recon.json"}:
        assert (Path(folder) / name).read_bytes() == (Path(reference) / name).read_bytes()


@contextmanager
def running(*command, **options):
    """A process that is gone when the block ends."""
    options = {"env": ENVIRONMENT, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return outcome
