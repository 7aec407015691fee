"""Wherever a command takes a file, a bad one gets one line that names it, and leaves nothing."""

from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

from mrisbl.cli.main import main
from tests.formats.samples import KSPACE, save_hdf5

GRID = KSPACE.shape[1:]
READS = [
    "convert {} -o new.h5",
    "design {} -R 2 -o new.npy",
    "eval {} --reference k.h5",
    "eval result.h5 --reference {}",
    "info {}",
    "info labels.npy --phase {}",
    "info plane.npy --axes shot,sample --trajectory {} --trajectory-units radians --matrix 8,8",
    "recon {} -o new",
    "recon k.h5 --quiet --mask {} -o new",
    "recon k.h5 --quiet --maps {} -o new",
    "recon k.h5 --quiet --noise {} -o new",
    "roi {} --labels labels.npy --axes y,x",
    "roi result.h5 --labels {} --axes y,x",
    "roi result.h5 --labels labels.npy --axes y,x --names {}",
    "simulate {} -o new.h5",
]
WRITES = [
    "design k.h5 -R 2 -o {}.npy",
    "eval result.h5 --reference k.h5 --scale fit -o {}.png",
    "mask -o {}.npy",
    "roi result.h5 --labels labels.npy --axes y,x -o {}.csv",
    "simulate --matrix 8,8 --save-truth truth.h5 -o {}.h5",
]


@pytest.fixture
def refuse(cli):
    save_hdf5("k.h5")
    np.save("plane.npy", KSPACE[0])
    np.save("labels.npy", np.ones(GRID, int))
    with h5py.File("result.h5", "w") as file:
        file.attrs["format_version"] = 1
        file.update(mean=np.ones(GRID, "c8"), draws=np.ones((2, *GRID), "c8"))
        file["mask"] = file["magnitude_std"] = file["variance"] = np.ones(GRID)
        for name, dataset in file.items():
            dataset.attrs["axes"] = "draw," * (name == "draws") + "y,x"

    def run(command, name):
        before = set(Path().iterdir())
        done = CliRunner().invoke(main, command.format(name).split(), catch_exceptions=False)
        assert done.exit_code in (2, 3), name
        assert name in done.stderr and len(done.stderr.splitlines()) == 1, done.stderr
        assert not done.stdout and set(Path().iterdir()) == before

    return run


@pytest.mark.parametrize("command", READS)
def test_bad_inputs(refuse, command):
    (bad := Path("bad")).mkdir()
    (bad / "folder").mkdir()
    (bad / "empty.h5").touch()
    (bad / "text.h5").write_text("<html>404</html>")
    (bad / "half.h5").write_bytes(Path("k.h5").read_bytes()[:9000])
    np.save(bad / "pickled.npy", np.array([{}]))
    np.save(bad / "nan.npy", np.full(GRID, np.nan, "c8"))
    np.save(bad / "shape.npy", np.ones((3, 7, 9), "c8"))
    np.save(bad / "no-elements.npy", np.ones((0, 4), "c8"))
    nibabel.Nifti1Image(np.full((8, 8), np.nan), np.eye(4)).to_filename(bad / "nan.nii")
    with h5py.File(bad / "link.h5", "w") as file:
        file["kspace"] = h5py.ExternalLink("k.h5", "kspace")
    for name in ("absent.h5", "n" * 300, *map(str, bad.iterdir())):
        refuse(command, name)


@pytest.mark.parametrize("command", WRITES)
def test_unwritable_outputs(refuse, command):
    refuse(command, "k.h5/new")
