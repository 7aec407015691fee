"""Bad files get one line that names them."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
import scipy.io

from mrisbl.formats.writers import write_kspace, write_scan
from tests.formats.samples import (
    KSPACE,
    mrd_xml,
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


@pytest.mark.parametrize("length", [4096, None])
def test_a_raw_file_with_a_zeroed_part(cli, tmp_path, length):
    """What an interrupted download leaves. HDF5 itself would hang on the first."""
    with ismrmrd.Dataset(path := tmp_path / "k.h5") as file:
        file.write_xml_header(mrd_xml().encode())
        for line in readouts():
            file.append_acquisition(line)
    content = bytearray(path.read_bytes())
    start = content.index(b"GCOL", len(content) * 3 // 4) + 16
    content[start : length and start + length] = bytes(length or len(content) - start)
    path.write_bytes(content)
    assert "damaged" in refusal(cli, path)


def in_own_process(*arguments):
    """A hang in HDF5 holds the interpreter's lock, so only the system can end it."""
    return subprocess.run(
        [sys.executable, "-m", "mrisbl", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (20, 20)),
        capture_output=True,
        text=True,
    )


def zero_a_block(path, start):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(512))


def test_a_zeroed_block_among_text_attributes_does_not_hang_info(cli, tmp_path):
    cli("simulate", "--matrix", "16,16", "-o", path := tmp_path / "k.h5")
    zero_a_block(path, path.read_bytes().index(b"GCOL") + 32)
    done = in_own_process("info", path)
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1)
    assert "damaged" in done.stderr


def test_a_zeroed_block_that_crashes_scipy_is_one_message(cli, tmp_path):
    WRITERS["k.mat"](path := tmp_path / "k.mat")
    zero_a_block(path, PLANE.real.nbytes)  # over the tag of the imaginary part
    assert "damaged" in refusal(cli, path)


@pytest.mark.parametrize(
    "fault", [OSError(errno.EIO, "failed"), OSError(errno.ESTALE, "stale"), MemoryError()]
)
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("k.h5", "h5py.Dataset.__getitem__"),
        ("k.mrd", "mrisbl.formats.containers.hdf5._HangGuard.readinto"),
        ("k.npy", "numpy.memmap"),
        ("k.npz", "zipfile._EndRecData"),  # zipfile calls any OSError here a bad file
        ("k.nii.gz", "shutil.copyfileobj"),
        ("k.dat", "pathlib.Path.open"),
    ],
)
def test_a_passing_read_error_is_not_bad_data(tmp_path, monkeypatch, name, call, fault):
    WRITERS[name](path := tmp_path / name)
    with monkeypatch.context() as patch, pytest.raises(type(fault)) as caught:
        patch.setattr(call, Mock(side_effect=fault))
        opened(path)
    if isinstance(fault, OSError):
        assert (caught.value.errno, caught.value.filename) == (fault.errno, str(path))
    assert opened(path).read(()).kspace.any()


@pytest.mark.skipif(not Path("/proc/self/mem").exists(), reason="needs a file that fails with EIO")
def test_a_read_error_inside_hdf5_is_neither_bad_data_nor_a_write_error(tmp_path, monkeypatch):
    scan, read = opened(save_hdf5(tmp_path / "k.h5")), h5py.Dataset.__getitem__

    def fail(dataset, key):
        with Path("/proc/self/mem").open("rb") as unreadable:  # at low addresses
            os.dup2(unreadable.fileno(), dataset.file.id.get_vfd_handle())
        return read(dataset, key)

    monkeypatch.setattr(h5py.Dataset, "__getitem__", fail)
    with pytest.raises(OSError, match=r"k\.h5") as caught:
        write_scan(tmp_path / "out.npy", scan)
    assert caught.value.errno == errno.EIO


@pytest.mark.parametrize(
    ("error", "cause"),
    [(ImportError("no zlib"), "reinstall"), (OSError(errno.ENOSPC, "full"), "TMPDIR")],
)
def test_a_fault_of_the_machine_is_not_blamed_on_the_file(cli, tmp_path, monkeypatch, error, cause):
    monkeypatch.setattr("shutil.copyfileobj", Mock(side_effect=error))
    WRITERS["k.nii.gz"](path := tmp_path / "k.nii.gz")
    assert cause in refusal(cli, path, exit_code=2)


def test_unwritable_output(cli, tmp_path):
    path = save_hdf5(tmp_path / "k.h5")
    assert "cannot write" in cli("convert", path, "-o", "k.h5/out.cfl", exit_code=2).stderr


@pytest.mark.parametrize("name", ["out.h5", "out.cfl", "out.nii.gz", "mask.npy"])
def test_a_write_that_runs_out_of_room_leaves_nothing(tmp_path, name):
    path = save_hdf5(tmp_path / "k.h5")
    command = ["mask", "--matrix", "142,142"] if name == "mask.npy" else ["convert", path]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "mrisbl", *command, "-o", tmp_path / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)),
        capture_output=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert list(tmp_path.iterdir()) == [path]
