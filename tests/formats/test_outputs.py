"""recon.h5, its exports, `info` and `convert`."""

import json
import shutil
import subprocess

import h5py
import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mrisbl.formats.exports import export
from mrisbl.formats.geometry import from_affine
from mrisbl.formats.result import open_result, result_writer
from mrisbl.scan import Geometry, Reconstruction, Scan
from tests.formats.samples import IMAGES, KSPACE, mrd_xml, opened, readout, readouts, save_mrd

AFFINE = np.eye(4)
AFFINE[:3] = np.c_[Rotation.from_rotvec([2, -1, 1.5]).as_matrix() * [2, 3, -4], [10, 20, 30]]
PLACED = from_affine(AFFINE)


def write_result(folder, slices=(0, 1, 2), contrasts=2, geometry=PLACED, failed=None):
    sizes = {"slice": 9, "contrast": contrasts, "coil": 4, "y": 39, "x": 45}
    scan = Scan("test", sizes, None, geometry, crop=(33, 45))
    with result_writer(folder / "recon.h5", scan, [(number,) for number in slices]) as writer:
        for number in reversed(slices):
            mean = 1e-7 * (number + 1) * IMAGES[:contrasts]
            images = Reconstruction(mean, abs(mean) ** 2, abs(mean) / 9, maps=IMAGES)
            images = images.failed("Motion of ±2 mm.") if number == failed else images
            writer.write((number,), images, np.ones(mean.shape, bool))
    return open_result(folder)


def test_layout(tmp_path):
    result = write_result(tmp_path, (2, 5))
    with h5py.File(result.path) as file:
        assert (file.attrs["format_version"], file.attrs["slices"].tolist()) == (2, [2, 5])
        assert (file["mean"].dtype, file["variance"].dtype) == (np.complex64, np.float32)
        assert file["mean"].attrs["axes"] == "slice,contrast,y,x"
        assert file["maps"].attrs["axes"] == "slice,coil,y,x"
    assert "phase_std" not in result
    assert np.allclose(1e7 * result.read_unit("mean", (1,)), 6 * IMAGES[:2, 3:36])


def test_an_unfinished_result_leaves_nothing(tmp_path):
    scan = Scan("test", {"y": 4, "x": 4}, None)
    with pytest.raises(RuntimeError), result_writer(tmp_path / "recon.h5", scan, [()]):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("slices", "planes"), [((2, 5, 8), [0, 1, 2]), ((1, 3, 7), [0, 1, 3])])
def test_nifti_equals_the_result_at_its_true_place(tmp_path, slices, planes):
    result = write_result(tmp_path, slices)
    export(tmp_path, tmp_path, ["nifti"])
    mean = result.read("mean")
    expected = {"mean": abs(mean), "phase": np.angle(mean), "variance": result.read("variance")}
    for name, values in expected.items():
        image = nibabel.load(tmp_path / f"{name}.nii.gz")
        assert np.array_equal(image.get_fdata()[:, :, planes], values.transpose(3, 2, 0, 1))
        assert np.isnan(np.delete(image.get_fdata(), planes, 2)).all()
    assert image.header.get_xyzt_units()[0] == "mm"
    for affine in (image.get_qform(), image.get_sform()):
        assert np.allclose(affine @ [3, 4, planes[2], 1], AFFINE @ [3, 4, slices[2], 1], atol=1e-4)


def test_unknown_geometry_is_written_as_unknown(tmp_path):
    write_result(tmp_path, geometry=Geometry())
    export(tmp_path, tmp_path, ["nifti"])
    header = nibabel.load(tmp_path / "mean.nii.gz").header
    assert (header["qform_code"], header["sform_code"], header["xyzt_units"]) == (0, 0, 0)


def test_cfl_and_fastmri(tmp_path):
    mean = write_result(tmp_path, contrasts=1).read("mean")[:, 0]
    export(tmp_path, tmp_path, ["cfl", "fastmri"], "scan")
    assert np.array_equal(np.fromfile(tmp_path / "mean.cfl", "c8"), mean.ravel())
    assert (tmp_path / "mean.hdr").read_text().split()[2:] == f"45 33 {'1 ' * 11}3 1 1".split()
    with h5py.File(tmp_path / "fastmri/scan.h5") as file:
        assert np.array_equal(file["reconstruction"], abs(mean).swapaxes(1, 2))


@pytest.mark.parametrize("geometry", [PLACED, Geometry()])
def test_dicom(tmp_path, geometry):
    pydicom = pytest.importorskip("pydicom")
    result = write_result(tmp_path, (2, 5), geometry=geometry)
    export(tmp_path, tmp_path, ["dicom"])
    for name in ("mean", "magnitude_std"):
        image = pydicom.dcmread(path := tmp_path / f"dicom/{name}_1/00002.dcm")
        step = image.RealWorldValueMappingSequence[0].RealWorldValueSlope
        assert np.allclose(image.pixel_array * step, abs(result.read(name)[1, 1]), atol=step)
    if geometry is PLACED:
        steps = np.array([3, 4]) * image.PixelSpacing[::-1]
        lps = image.ImagePositionPatient + steps @ np.reshape(image.ImageOrientationPatient, (2, 3))
        assert np.allclose(lps * [-1, -1, 1], (AFFINE @ [3, 4, 5, 1])[:3])
    if shutil.which("dciodvfy"):
        report = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        assert "Error" not in report, report


def test_exports_mark_a_failed_slice_and_keep_the_others(tmp_path):
    pydicom = pytest.importorskip("pydicom")
    result = write_result(tmp_path, (2, 5), contrasts=1, failed=5)
    export(tmp_path, tmp_path, ["nifti", "cfl", "fastmri", "dicom"], "scan")
    mean, cause = result.read("mean")[:, 0], "slice 5 failed: Motion of ±2 mm.\n"
    std = nibabel.load(tmp_path / "magnitude_std.nii.gz")
    assert np.isinf(std.get_fdata()).all((0, 1, 3)).tolist() == [False, True]
    assert std.header.extensions[0].get_content().decode() == cause
    with h5py.File(tmp_path / "fastmri/scan.h5") as file:
        assert file["reconstruction"].attrs["failures"] == cause
        submitted = file["reconstruction"][()].swapaxes(1, 2)
    for images in (submitted, abs(np.fromfile(tmp_path / "mean.cfl", "c8").reshape(mean.shape))):
        assert np.array_equal(images[0], abs(mean[0])) and np.isnan(images[1]).all()
    (sound,), (failed,) = (
        map(pydicom.dcmread, (tmp_path / f"dicom/magnitude_std_0{mark}").iterdir())
        for mark in ("", "_FAILED")
    )
    assert sound.pixel_array.min() == 0 and sound.pixel_array.max() == failed.pixel_array.min()
    assert failed.SeriesInstanceUID != sound.SeriesInstanceUID
    assert "FAILED" in failed.SeriesDescription and failed.ImageComments in cause


def test_a_sheared_grid_has_only_an_sform(tmp_path):
    write_result(
        tmp_path, geometry=from_affine(sheared := AFFINE + np.eye(4, k=2) * np.c_[[1, 0, 0, 0]])
    )
    export(tmp_path, tmp_path, ["nifti"])
    header = nibabel.load(tmp_path / "mean.nii.gz").header
    assert header["qform_code"] == 0 and np.allclose(header.get_sform(), sheared)


def test_convert_to_hdf5_loses_nothing(cli, tmp_path, rng):
    where = {"read_dir": (1, 0, 0), "phase_dir": (0, 0, 1), "slice_dir": (0, -1, 0)}
    lines = readouts(KSPACE, range(1, 39, 2), **where) + readouts(KSPACE, [19], average=1, **where)
    lines += [
        *readouts(KSPACE, range(15, 24), flags=[20]),
        readout(rng.random((4, 99)), flags=[19]),
    ]
    raw = save_mrd(tmp_path / "raw.h5", lines, mrd_xml(recon=(45, 30, 1)))
    assert cli("convert", raw, "-o", "k.h5").stdout == "k.h5\n"
    before, after = opened(raw), opened(tmp_path / "k.h5")
    for name in ("kspace", "counts", "calibration"):
        assert np.array_equal(getattr(before.read(()), name), getattr(after.read(()), name))
    assert np.array_equal(before.noise_covariance, after.noise_covariance)
    assert np.array_equal(before.geometry.affine, after.geometry.affine)
    assert before.crop == after.crop == (30, 45)
    assert "the noise scan" in cli("convert", raw, "-o", "k.cfl").stderr
    cli("convert", raw, "-o", "k.h5", exit_code=2)


def test_info(cli, tmp_path):
    raw = save_mrd(tmp_path / "raw.h5", readouts(KSPACE, range(10, 29, 2)))
    summary = json.loads(cli("info", raw, "--json").stdout)
    assert summary["axes"] == {"coil": 4, "y": 39, "x": 45}
    assert summary["sampling"][0]["acceleration"] == 3.9
    text = cli("info", raw).stdout
    assert "R = 3.90, 1.90 without padding" in text
    assert "SECRET" not in text
