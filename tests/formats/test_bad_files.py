"""Bad files get one line that names them."""

import contextlib
import resource
import subprocess
import sys

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mrisbl.errors import MrisblError
from mrisbl.formats.kspace_writer import write_kspace
from tests.formats.samples import (
    KSPACE,
    opened,
    readouts,
    save_hdf5,
    save_mrd,
    save_npy,
    save_twix,
    twix_measurement,
)

PLANE = KSPACE[0]
WRITERS = {
    "k.h5": save_hdf5,
    "k.npy": lambda path: np.save(path, PLANE),
    "k.npz": lambda path: np.savez_compressed(path, PLANE),
    "k.mat": lambda path: scipy.io.savemat(path, {"k": PLANE}),
    "k.cfl": lambda path: write_kspace(path, PLANE, "y,x", overwrite=True),
    "k.nii": lambda path: nibabel.Nifti1Image(PLANE, None).to_filename(path),
    "k.nii.gz": lambda path: nibabel.Nifti1Image(PLANE, None).to_filename(path),
    "k.mrd": lambda path: save_mrd(path, readouts()),
    "k.dat": lambda path: save_twix(
        path, [twix_measurement([(KSPACE[:, y], {"Lin": y}, []) for y in range(39)], True)]
    ),
}


def refusal(cli, path, *options, exit_code=3):
    message = cli("convert", path, "-o", "out.h5", *options, exit_code=exit_code).stderr
    assert path.name in message
    assert len(message.splitlines()) == 1
    assert not list(path.parent.glob("*out.h5"))
    return message


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_truncated(cli, tmp_path, name, kept):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    cause = refusal(cli, path).removeprefix(f"mrisbl: {path}")
    assert "truncated" in cause or "damaged" in cause if kept else "empty" in cause


def test_bad_values(cli, tmp_path):
    stack = np.stack([KSPACE] * 3)
    stack[2, 1, 5, 5] = np.nan
    path = tmp_path / "k.h5"
    assert "slice 2 has NaN" in refusal(cli, save_hdf5(path, stack, "slice,coil,y,x"))
    assert "real-valued" in refusal(cli, save_hdf5(path, KSPACE.real))
    assert "is zero" in refusal(cli, save_hdf5(path, 0 * KSPACE))
    assert "pickled" in refusal(cli, save_npy(tmp_path / "k.npy", np.array([{}])))
    assert "no such file" in refusal(cli, tmp_path / "absent.h5", exit_code=2)


@pytest.mark.parametrize("kind", ["link", "external", "virtual"])
def test_data_in_other_files_are_not_followed(cli, tmp_path, kind):
    other = str(save_hdf5(tmp_path / "other.h5"))
    with h5py.File(tmp_path / "k.h5", "w") as file:
        if kind == "link":
            file["kspace"] = h5py.ExternalLink(other, "kspace")
        elif kind == "external":
            file.create_dataset("kspace", (8, 8), "c8", external=[(other, 0, 512)])
        else:
            layout = h5py.VirtualLayout(KSPACE.shape, "c8")
            layout[:] = h5py.VirtualSource(other, "kspace", KSPACE.shape)
            file.create_virtual_dataset("kspace", layout)
    assert "another file" in refusal(cli, tmp_path / "k.h5")


@pytest.mark.parametrize("shape", [(4, 100_000, 100_000), (32, 8000, 8000)])
def test_a_small_file_cannot_declare_a_vast_array(cli, tmp_path, shape):
    with h5py.File(tmp_path / "k.h5", "w") as file:
        file.create_dataset("kspace", shape, "c8", chunks=True).attrs["axes"] = "coil,y,x"
    assert "declares" in refusal(cli, tmp_path / "k.h5")


def test_unwritable_output(cli, tmp_path):
    path = save_hdf5(tmp_path / "k.h5")
    assert "cannot write" in cli("convert", path, "-o", "k.h5/out.cfl", exit_code=2).stderr


@pytest.mark.parametrize("name", ["out.h5", "out.cfl", "out.nii.gz"])
def test_a_write_that_runs_out_of_room_leaves_nothing(tmp_path, name):
    path = save_hdf5(tmp_path / "k.h5")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "mrisbl", "convert", path, "-o", tmp_path / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)),
        capture_output=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["k.npy", "k.nii", "k.dat", "k.mat"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(changes=st.dictionaries(st.integers(0, 700), st.integers(0, 255), min_size=1, max_size=4))
def test_mutated_headers_work_or_are_refused(tmp_path, name, changes):
    WRITERS[name](path := tmp_path / name)
    content = bytearray(path.read_bytes())
    for position, value in changes.items():
        content[position + 10240 * (name == "k.dat")] = value
    path.write_bytes(content)
    with contextlib.suppress(MrisblError):
        scan = opened(path)
        assert np.isfinite(scan.read((0,) * len(scan.stack_shape)).kspace).all()
