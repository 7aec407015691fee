"""One phantom, saved by independent writers, gives the same complex image."""

import shutil
import subprocess
import sys

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io

from mrisbl.errors import UsageError
from mrisbl.formats.arrays import read_array
from mrisbl.formats.writers import write_kspace, write_masks
from tests.formats.samples import (
    IMAGES,
    KSPACE,
    assert_images,
    opened,
    save_hdf5,
    save_npy,
    to_images,
    to_kspace,
)

COMPOUND = np.dtype([("real", ">f8"), ("imag", ">f8")])


def compound(values):
    return np.rec.fromarrays([values.real, values.imag], COMPOUND)


def save_nifti(path, values, affine=None, kind=nibabel.Nifti1Image):
    kind(values, affine).to_filename(path)
    return path


@pytest.mark.parametrize("dtype", ["<c8", "<c16", ">c8", ">c16"])
@pytest.mark.parametrize("order", "CF")
def test_types_and_orders(tmp_path, dtype, order):
    values = np.array(KSPACE, dtype, order=order)
    np.savez_compressed(tmp_path / "k.npz", data=values, echo_time=3.0)
    for path in (save_hdf5(tmp_path / "k.h5", values), save_npy(tmp_path / "k.npy", values)):
        assert_images(opened(path, axes="coil,y,x"))
    assert_images(opened(tmp_path / "k.npz", axes="coil,y,x"))


@pytest.mark.parametrize(
    ("values", "axes"),
    [
        (compound(KSPACE), "coil,y,x"),
        (KSPACE.transpose(2, 0, 1), "X, Coil, Y"),
        (KSPACE.transpose(1, 2, 0)[:, :, None], "y,x,coil"),
        (np.stack([KSPACE.real, KSPACE.imag], -1), "coil,y,x,complex"),
        (np.stack([KSPACE.real, KSPACE.imag]), "complex,coil,y,x"),
        (KSPACE.transpose(1, 2, 0).copy().view("f4"), "y,x,coil+complex"),
    ],
)
def test_hdf5_layouts(tmp_path, values, axes):
    scan = opened(save_hdf5(tmp_path / "k.h5", values, axes))
    assert scan.sizes == {"coil": 4, "y": 39, "x": 45}
    assert_images(scan)


def test_unlabelled_axes_are_refused_with_an_option_to_paste(tmp_path):
    path = save_npy(tmp_path / "k.npy", np.stack([KSPACE] * 4))
    with pytest.raises(UsageError, match=r"k\.npy: .*--axes slice,coil,y,x"):
        opened(path)
    assert_images(opened(save_npy(path, KSPACE[0])), IMAGES[0])


def test_matlab_files_are_known_by_content(tmp_path):
    shown = KSPACE.transpose(1, 2, 0)
    scipy.io.savemat(tmp_path / "5.h5", {"scan": {"raw": shown, "te": 3.0}}, do_compression=True)
    with h5py.File(tmp_path / "73.h5", "w", userblock_size=512) as file:
        file["scan/raw"] = compound(shown.T)
    with (tmp_path / "73.h5").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    for name, format_name in (("5.h5", "MATLAB 5"), ("73.h5", "MATLAB 7.3")):
        for dataset in (None, "scan.raw"):
            scan = opened(tmp_path / name, axes="y,x,coil", dataset=dataset)
            assert scan.format == format_name
            assert_images(scan)


def test_several_candidates_are_listed(tmp_path):
    np.savez(tmp_path / "k.npz", first=KSPACE[0], second=KSPACE[1])
    with pytest.raises(UsageError, match=r"first \(39, 45\), second .*--dataset first"):
        opened(tmp_path / "k.npz")
    with pytest.raises(UsageError, match="no dataset 'third'"):
        opened(tmp_path / "k.npz", dataset="third")
    assert np.array_equal(read_array(tmp_path / "k.npz:second"), KSPACE[1])


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["k.nii", "k.nii.gz"])
def test_complex_nifti_keeps_its_affine(tmp_path, kind, name):
    affine = np.array([[0, 2, 0, 5], [3, 0, 0, 6], [0, 0, 4, 7], [0, 0, 0, 1.0]])
    path = save_nifti(tmp_path / name, KSPACE.transpose(1, 2, 0)[:, :, None], affine, kind)
    scan = opened(path, axes="y,x,slice,coil")
    assert_images(scan, index=(0,))
    assert np.allclose(scan.geometry.affine, affine[:, [1, 0, 2, 3]])


def test_nifti_pairs(tmp_path):
    values, axes = KSPACE.T, "x,y,coil"
    parts = {
        "real": values.real,
        "imag": values.imag,
        "mag": abs(values),
        "phase": np.angle(values),
    }
    paths = {part: save_nifti(tmp_path / f"k_part-{part}.nii", v) for part, v in parts.items()}
    assert_images(opened(paths["real"], axes=axes))
    assert_images(opened(paths["mag"], axes=axes))
    scanner_units = save_nifti(tmp_path / "p.nii", parts["phase"] * 4096 / np.pi)
    with pytest.raises(UsageError, match="--phase-range"):
        opened(paths["mag"], axes=axes, phase=scanner_units)
    assert_images(opened(paths["mag"], axes=axes, phase=scanner_units, phase_range=(-4096, 4096)))


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_bart_transforms_what_we_write_and_we_read_it(tmp_path):
    write_kspace(tmp_path / "images.cfl", IMAGES, "coil,y,x")
    for command in ("fft -u 3 images k", "transpose 0 2 k turned"):
        subprocess.run(["bart", *command.split()], cwd=tmp_path, check=True)
    for name in ("k.cfl", "k.hdr", "k"):
        assert_images(opened(tmp_path / name))
    assert_images(opened(tmp_path / "turned.cfl"), IMAGES.swapaxes(1, 2))


def test_other_domains(tmp_path):
    def save(values, axes="coil,y,x"):
        return save_hdf5(tmp_path / "k.h5", values, axes)

    assert_images(opened(save(IMAGES), coil_images=True))
    assert_images(opened(save(np.fft.ifftshift(KSPACE, (1, 2))), centre_in_corner="y,x"))
    displaced = to_kspace(np.fft.ifftshift(IMAGES, (1, 2)))
    assert_images(opened(save(displaced), origin_in_corner="y,x"))

    volume = IMAGES[:, None] * np.hanning(7)[1:-1, None, None]
    echoes = np.stack([volume, 0.5 * volume])
    hybrid = to_kspace(echoes, (2, 3)).transpose(4, 3, 2, 0, 1)
    scan = opened(save(hybrid, "x,y,z,contrast,coil"), readout_transformed=True)
    assert "the data are in image space along x" in scan.notes
    assert np.allclose(to_images(scan.read(()).kspace, (2, 3, 4)), echoes, atol=1e-5)


@pytest.mark.parametrize("suffix", [".h5", ".cfl", ".nii", ".nii.gz", ".npy"])
def test_written_files_read_back(tmp_path, rng, suffix):
    axes = "frame,slice,contrast,coil,y,x"
    kspace = (KSPACE * rng.normal(size=(2, 3, 2, 1, 1, 1))).astype("c8")
    mask = rng.random((39, 45)) < 0.5
    write_kspace(tmp_path / f"k{suffix}", kspace, axes)
    write_masks(tmp_path / f"m{suffix}", mask[None], False)
    given = axes if suffix == ".npy" else None
    scan = opened(tmp_path / f"k{suffix}", mask=tmp_path / f"m{suffix}", axes=given)
    assert np.array_equal(scan.read((1, 2)).kspace, kspace[1, 2] * mask)
    with pytest.raises(UsageError, match="--overwrite"):
        write_kspace(tmp_path / f"k{suffix}", kspace, axes)
    assert not list(tmp_path.glob(".*"))


def test_a_locked_input_in_a_read_only_folder_serves_many_readers(tmp_path):
    path = save_hdf5(tmp_path / "k.h5")
    command = [sys.executable, "-m", "mrisbl", "info", path]
    with h5py.File(path, "r+"):  # holds the exclusive lock
        before = path.read_bytes()
        tmp_path.chmod(0o555)
        readers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
        codes = [reader.wait() for reader in readers]
        tmp_path.chmod(0o755)
        assert path.read_bytes() == before
    assert codes == [0] * 4
    assert list(tmp_path.iterdir()) == [path]
