"""From the file that a researcher has to the image, through `recon` itself."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from mrisbl.formats.result import open_result
from tests.formats import samples

KSPACE, MAGNITUDE = samples.KSPACE, np.linalg.norm(samples.IMAGES, axis=0)


@pytest.fixture
def image(cli):
    def reconstruct(*arguments, method="zero-filled"):
        cli("recon", *arguments, "--method", method, "-o", "out", "--overwrite")
        return open_result(Path("out")).read("mean")

    return reconstruct


def distance(found, expected):
    return np.linalg.norm(abs(found) - expected) / np.linalg.norm(expected)


def compound(values):
    return values.copy().view([("real", "f4"), ("imag", "f4")])


def save_fastmri(name, kspace):
    header = np.bytes_(samples.mrd_xml())
    return samples.save_hdf5(name, kspace.swapaxes(-1, -2), None, ismrmrd_header=header)


def test_axis_orders_and_number_types_give_one_labelled_image(image):
    expected = image(samples.save_npy("k.npy", KSPACE), "--axes", "coil,y,x")
    assert distance(expected, MAGNITUDE) < 0.02
    for values, axes in [
        (KSPACE.transpose(1, 2, 0).astype("c16"), "y,x,coil"),
        (KSPACE.transpose(2, 0, 1).astype(">c8"), "x,coil,y"),
        (np.asfortranarray(KSPACE), "coil,y,x"),
        (compound(KSPACE), "coil,y,x"),
    ]:
        np.testing.assert_array_equal(
            image(samples.save_npy("k.npy", values), "--axes", axes), expected
        )
        assert open_result(Path("out")).datasets["mean"].axes == ("y", "x")


def test_slices_of_one_fastmri_coil_are_not_taken_for_coils(image):
    found = image(save_fastmri("k.h5", KSPACE))
    assert open_result(Path("out")).sizes == {"slice": 4, "y": 39, "x": 45}
    np.testing.assert_allclose(found, samples.IMAGES, atol=1e-4)


def test_three_formats_that_all_end_in_h5(cli):
    save_fastmri("fastMRI.h5", KSPACE[None])
    samples.save_mrd("ISMRMRD.h5", samples.readouts())
    with h5py.File("MATLAB 7.3.h5", "w", userblock_size=512) as file:
        file["k"] = compound(KSPACE[0])
    with Path("MATLAB 7.3.h5").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    for name in ("fastMRI", "ISMRMRD", "MATLAB 7.3"):
        assert json.loads(cli("info", f"{name}.h5", "--json").stdout)["format"] == name


def test_unevenly_spaced_lines_are_accepted_and_their_acceleration_printed(cli):
    Path("lines.txt").write_text("0 5 11 13-26 32 37")
    done = cli("recon", samples.save_hdf5("k.h5"), "--mask", "lines.txt", "-o", "out")
    assert f"acceleration {39 / 19:.2f}" in done.stderr
    assert distance(open_result(Path("out")).read("mean"), MAGNITUDE) < 0.1


def test_the_noise_level_says_whether_it_was_measured(image, rng):
    def noise(*shape):
        return rng.normal(scale=0.05 / np.sqrt(2), size=(*shape, 2)).view(complex)[..., 0]

    lines = samples.readouts(KSPACE + noise(*KSPACE.shape))
    scan = [samples.readout(n / 2**0.5, flags=[19], sample_time_us=10) for n in noise(40, 4, 64)]
    for source, readouts in {"estimated": lines, "noise scan": scan + lines}.items():
        image(samples.save_mrd(f"{source}.h5", readouts), method="cofem")
        record = json.loads(Path("out/recon.json").read_text())
        assert source in record["noise_source"]
        assert record["noise_std"] == pytest.approx([0.05], rel=0.15)


def test_the_fastmri_export_is_named_after_the_input(image):
    found = image(save_fastmri("file1000.h5", KSPACE[None]), "--export", "fastmri")
    with h5py.File("out/fastmri/file1000.h5") as file:
        np.testing.assert_allclose(file["reconstruction"], abs(found).swapaxes(1, 2))
    assert "file1000" not in Path("out/recon.json").read_text()


SPIKE = KSPACE + 1e6 * (np.arange(KSPACE.size) == 232).reshape(KSPACE.shape)
DEGENERATE = {
    "2x2": KSPACE[:, 18:20, 21:23],
    "2x2, one coil": KSPACE[:1, 18:20, 21:23],
    "two lines": KSPACE[:, 18:20],
    "constant": np.ones_like(KSPACE),
    "spike": SPIKE,
    "equal coils": KSPACE[[0, 0, 0]],
    "128 coils": samples.to_kspace(samples.phantom(coils=128)),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_data_get_finite_error_bars(image, name):
    assert np.isfinite(image(samples.save_hdf5("k.h5", DEGENERATE[name]), method="cofem")).all()
    variance = open_result(Path("out")).read("variance")
    assert ((variance > 0) & np.isfinite(variance)).all()


@pytest.mark.parametrize("scale", [1e-60, 1e-25, 1e25, 1e60])
def test_scales_beyond_single_precision_are_refused(cli, scale):
    samples.save_hdf5("k.h5", KSPACE.astype(complex) * scale)
    message = cli("recon", "k.h5", exit_code=3).stderr
    assert "single precision" in message or "rescale" in message
