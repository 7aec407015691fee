"""Masks, maps, noise files and joint inputs."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrisbl.errors import DataError
from mrisbl.formats.checks import check_mask_centre
from mrisbl.formats.noise import read_noise_covariance
from mrisbl.formats.writers import write_kspace
from mrisbl.scan import Geometry
from tests.formats.samples import (
    IMAGES,
    KSPACE,
    assert_images,
    mrd_xml,
    opened,
    phantom,
    save_hdf5,
    save_npy,
    to_images,
    to_kspace,
)

LINES = (np.arange(39) % 3 == 0) | (abs(np.arange(39) - 19) < 4)
FULL = np.broadcast_to(LINES[:, None], (39, 45))


@pytest.fixture
def kspace(tmp_path):
    return save_hdf5(tmp_path / "k.h5")


@pytest.mark.parametrize("mask", [LINES, LINES[None], LINES[:, None], FULL * 1.0, FULL[None]])
def test_garbage_outside_the_mask_is_never_seen(tmp_path, mask):
    path = save_hdf5(tmp_path / "k.h5", np.where(FULL, KSPACE, np.nan))
    unit = opened(path, mask=save_npy(tmp_path / "m.npy", mask)).read(())
    assert np.array_equal(unit.kspace[0], KSPACE * FULL)
    assert np.array_equal(unit.counts[0], FULL)


@pytest.mark.parametrize(
    "content",
    [
        b"0\n3\n17\n18\n19\n",
        b"\xef\xbb\xbf0,3,17-19\r\n\r\n",
        b'# lines\r"0";"3";17;18.0;1.9e1;',
        "[0\t3 17 18 19]".encode("utf-16"),
        " ".join(str(int(y in (0, 3, 17, 18, 19))) for y in range(39)).encode(),
    ],
)
def test_text_masks(tmp_path, kspace, content):
    (tmp_path / "m.txt").write_bytes(content)
    mask = opened(kspace, mask=tmp_path / "m.txt").read(()).mask
    assert np.flatnonzero(mask[0, :, 0]).tolist() == [0, 3, 17, 18, 19]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.ones(45), "swap x and y"),
        (FULL.T, "does not fit"),
        (np.zeros(39), "empty"),
        (LINES * 0.5, "only 0 and 1"),
        (np.fft.ifftshift(LINES), "--mask-centre-in-corner y"),
    ],
)
def test_bad_masks(tmp_path, kspace, mask, cause):
    with pytest.raises(DataError, match=rf"m\.npy: .*{cause}"):
        opened(kspace, mask=save_npy(tmp_path / "m.npy", mask))


def test_a_spreadsheet_error_is_not_a_comment(tmp_path, kspace):
    (tmp_path / "m.csv").write_text("17,18,#N/A,20")
    with pytest.raises(DataError, match="line 1"):
        opened(kspace, mask=tmp_path / "m.csv")


def test_a_mask_that_fits_two_ways_is_refused(tmp_path):
    path = save_hdf5(tmp_path / "k.h5", to_kspace(phantom(8, 8, 8)), "contrast,y,x")
    with pytest.raises(DataError, match="fits both"):
        opened(path, mask=save_npy(tmp_path / "m.npy", np.ones((8, 8))))


def test_a_mask_across_the_measured_lines_is_refused(tmp_path):
    square = to_kspace(phantom(39, 39)) * LINES
    with pytest.raises(DataError, match="transposed"):
        opened(save_hdf5(tmp_path / "k.h5", square), mask=save_npy(tmp_path / "m.npy", LINES))


def test_centres(tmp_path, kspace):
    corner = save_npy(tmp_path / "m.npy", np.fft.ifftshift(LINES))
    assert (opened(kspace, mask=corner, mask_centre_in_corner="y").read(()).mask == FULL).all()
    assert "off centre" in opened(save_hdf5(kspace, np.roll(KSPACE, 8, 1))).notes[0]
    with pytest.raises(DataError, match="--centre-in-corner y,x"):
        opened(save_hdf5(kspace, np.fft.ifftshift(KSPACE, (1, 2))))


@given(st.integers(0, 999), st.integers(24, 320), st.floats(0.1, 0.6))
def test_masks_with_a_calibration_block_are_told_from_their_shifts(seed, size, density):
    mask = np.random.default_rng(seed).random((1, size, 1)) < density / 2
    mask[:, size // 2 - 6 : size // 2 + 6] = True
    check_mask_centre(mask, np.ones_like(mask))
    if size >= 64:
        with pytest.raises(DataError):
            check_mask_centre(np.fft.ifftshift(mask), np.ones_like(mask))


@given(st.integers(0, 999), st.integers(24, 320))
def test_undersampled_data_settle_the_centre_of_any_mask(seed, size):
    mask = np.random.default_rng(seed).random((1, size, 1)) < 0.5
    mask[:, :5] = mask[:, -5:] = True  # as if the centre were in the corner
    filled = mask & (np.arange(16) > 3)
    check_mask_centre(mask, filled)
    with pytest.raises(DataError, match="--mask-centre-in-corner y"):
        check_mask_centre(np.fft.ifftshift(mask), filled)


def test_lines_counted_from_one_are_noticed_in_undersampled_data(tmp_path):
    (tmp_path / "m.txt").write_text(" ".join(map(str, np.flatnonzero(LINES[:-1]) + 1)))
    data = save_hdf5(tmp_path / "k.h5", KSPACE * FULL * (np.arange(39) < 38)[:, None])
    with pytest.raises(DataError, match="count lines from 0"):
        opened(data, mask=tmp_path / "m.txt")


def test_a_list_of_lines_may_have_a_heading_but_no_second_column(tmp_path, kspace):
    (path := tmp_path / "m.csv").write_text("sep=,\r\nLine\r\n7\r\n18\r\n20\r\n")
    assert np.flatnonzero(opened(kspace, mask=path).read(()).mask[0, :, 0]).tolist() == [7, 18, 20]
    path.write_text(",line\n0,18\n1,19\n2,20\n")
    with pytest.raises(DataError, match="line 1 is a heading"):
        opened(kspace, mask=path)


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("pattern", ["lines", "points", "padding"])
def test_rounding_errors_are_not_taken_for_measured_zeros(tmp_path, rng, pattern, coils):
    points, padded = rng.random(FULL.shape) < 0.5, np.indices(FULL.shape)[0] > 9
    mask = {"lines": FULL, "points": points, "padding": padded}[pattern]
    path = save_hdf5(tmp_path / "k.h5", to_images(KSPACE[:coils] * mask))
    with pytest.raises(DataError, match=r"rounding errors.*--mask"):
        opened(path, coil_images=True)
    scan = opened(path, coil_images=True, mask=save_npy(tmp_path / "m.npy", mask))
    assert (scan.read(()).mask == mask).all()


def test_padding_and_empty_slices_are_unmeasured(tmp_path):
    stack = np.pad([KSPACE, 0 * KSPACE], [(0, 0), (0, 0), (6, 6), (0, 0)])
    path = save_hdf5(tmp_path / "k.h5", stack, "slice,coil,y,x")
    scan = opened(path, mask=save_npy(tmp_path / "m.npy", np.ones(51)))
    assert scan.read((0,)).counts.sum() == 39 * 45
    assert not scan.read((1,)).counts.any()


def test_joint_inputs_keep_their_masks_and_need_one_grid(tmp_path, kspace):
    scan = opened(kspace, save_hdf5(tmp_path / "b.h5", 100 * KSPACE * FULL))
    assert scan.sizes["contrast"] == 2
    assert np.array_equal(scan.read(()).mask, [np.ones_like(FULL), FULL])
    with pytest.raises(DataError, match="share one grid"):
        opened(kspace, save_hdf5(tmp_path / "c.h5", KSPACE[:, 1:]))
    for name, shift in (("d.h5", 0), ("e.h5", 2)):
        write_kspace(
            tmp_path / name, KSPACE, "coil,y,x", Geometry(np.eye(4) + shift * np.eye(4, k=3))
        )
    with pytest.raises(DataError, match="lie elsewhere"):
        opened(tmp_path / "d.h5", tmp_path / "e.h5")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_maps_in_the_standard_order_or_that_of_the_data(tmp_path, order):
    path = save_hdf5(tmp_path / "k.h5", KSPACE.T, "x,y,coil", csm=IMAGES.transpose(order))
    assert np.allclose(opened(path, maps=tmp_path / "k.h5:csm").read(()).maps, IMAGES)
    with pytest.raises(DataError, match="do not fit"):
        opened(path, maps=save_npy(tmp_path / "m.npy", IMAGES[:3]))


def test_noise_files(tmp_path, rng):
    mixing = np.array([[2, 0], [1j, 1]])
    covariance = mixing @ mixing.conj().T
    samples = mixing @ rng.normal(size=(2, 20000, 2)).view(complex)[..., 0] / np.sqrt(2)
    for values in (samples, samples.T, covariance):
        found = read_noise_covariance(save_npy(tmp_path / "n.npy", values), 2)
        assert np.allclose(found, covariance, atol=0.1)
    with pytest.raises(DataError, match="Hermitian"):
        read_noise_covariance(save_npy(tmp_path / "n.npy", mixing), 2)


def save_fastmri(path, kspace, xml, **others):
    save_hdf5(path, kspace.swapaxes(-1, -2), None, ismrmrd_header=xml.encode(), **others)
    with h5py.File(path, "r+") as file:
        file.attrs.update(acquisition="AXT1", patient_id="SECRET")
    return path


@pytest.mark.parametrize("coils", [slice(None), 0])
def test_fastmri_loses_its_oversampling(tmp_path, coils):
    wide = to_kspace(np.pad(IMAGES, [(0, 0), (0, 0), (23, 22)]))[coils]
    xml = mrd_xml((90, 39, 1), (45, 33, 1))
    scan = opened(save_fastmri(tmp_path / "k.h5", np.stack([wide] * 2), xml))
    assert (scan.format, scan.stack_shape, scan.crop) == ("fastMRI", (2,), (33, 45))
    assert scan.geometry.voxel_size == (2, 3, 4)
    assert_images(scan, IMAGES[coils], (1,))


def test_fastmri_with_a_mask_along_the_readout_keeps_its_grid(tmp_path, rng):
    mask = rng.random((39, 45)) < 0.5
    path = save_fastmri(tmp_path / "k.h5", (KSPACE * mask)[None], mrd_xml(recon=(23, 39, 1)))
    scan = opened(path)
    assert scan.crop == (39, 23)
    assert np.array_equal(scan.read((0,)).kspace[0], KSPACE * mask)


def test_fastmri_padding_and_stored_mask(tmp_path):
    xml = mrd_xml(limits=(28, 14))
    scan = opened(save_fastmri(tmp_path / "k.h5", KSPACE[None], xml, mask=LINES))
    assert np.array_equal(scan.read((0,)).mask[0, :, 0], LINES & (abs(np.arange(39) - 19) <= 14))

    filled = (np.arange(39) >= 4) & (np.arange(39) < 33)  # M4Raw's zeros are one off its header
    prefixed = xml.replace("<", "<m:").replace("<m:/", "</m:").replace("<m:?", "<?")
    prefixed = prefixed.replace("xmlns=", "xmlns:m=")
    scan = opened(save_fastmri(tmp_path / "k.h5", KSPACE[None] * filled[:, None], prefixed))
    assert np.array_equal(scan.read((0,)).mask[0, :, 0], filled)
