"""ISMRMRD and Siemens files."""

import re
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import ismrmrd
import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mrisbl.errors import DataError, UsageError
from tests.formats.samples import (
    IMAGES,
    KSPACE,
    assert_images,
    mrd_xml,
    opened,
    phantom,
    readout,
    readouts,
    save_mrd,
    save_twix,
    to_images,
    to_kspace,
    twix_measurement,
)

WIDE = to_kspace(np.pad(IMAGES, [(0, 0), (0, 0), (23, 22)]))
MIXING = np.diag([1, 2, 3, 4.0]) + 0.5j * np.eye(4, k=-1)
COVARIANCE = MIXING @ MIXING.conj().T
MODE = "<parallelImaging><calibrationMode>{}</calibrationMode></parallelImaging>"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "raw.h5"


@pytest.fixture
def noise(rng):
    return MIXING @ rng.normal(size=(40, 4, 512, 2)).view(complex)[..., 0] / np.sqrt(2)


def test_file_of_the_ismrmrd_package(path):
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(mrd_xml())
        for acquisition in readouts():
            dataset.append_acquisition(acquisition)
    scan = opened(path)
    assert (scan.format, scan.geometry.affine, scan.noise_covariance) == ("ISMRMRD", None, None)
    assert_images(scan)


@pytest.mark.skipif(not shutil.which("ismrmrd_generate_cartesian_shepp_logan"), reason="needs it")
def test_file_of_the_ismrmrd_tools(path):
    command = f"ismrmrd_generate_cartesian_shepp_logan -m 32 -c 3 -n 0 -o {path.name}"
    subprocess.run(command.split(), cwd=path.parent, check=True, capture_output=True)
    with h5py.File(path) as file:
        stored = file["dataset/coil_images"][0]
    assert_images(opened(path), (stored["real"] + 1j * stored["imag"])[..., 16:48])


@pytest.mark.parametrize("storage", [{}, {"chunks": (7,)}, {"compression": "gzip"}])
def test_storage_oversampling_and_discarded_samples(path, storage):
    padded = np.pad(WIDE, [(0, 0), (0, 0), (3, 1)], constant_values=np.nan)
    lines = readouts(padded, discard_pre=3, discard_post=1, center_sample=48)
    scan = opened(save_mrd(path, lines, mrd_xml((90, 39, 1), (45, 39, 1)), **storage))
    assert (scan.grid, scan.crop) == ((39, 45), None)
    assert_images(scan)


def test_a_larger_recon_matrix_keeps_the_native_grid(path):
    xml = mrd_xml(recon=(64, 64, 1), fov=(90, 78, 5), recon_fov=(90, 78, 5))
    scan = opened(save_mrd(path, readouts(), xml))
    assert (scan.grid, scan.crop, scan.geometry.voxel_size) == ((39, 45), None, (2, 2, 5))


def test_partial_fourier_and_asymmetric_echo(path):
    kspace = to_kspace(phantom(40, 48))
    lines = readouts(kspace[:, 10:, 8:], center_sample=16)
    unit = opened(save_mrd(path, lines, mrd_xml((48, 40, 1), limits=(29, 10)))).read(())
    assert np.array_equal(unit.kspace[0, :, 10:, 8:], kspace[:, 10:, 8:])
    assert unit.counts.sum() == 30 * 40


def test_volume(path):
    volume = to_kspace(IMAGES[:, None] * np.hanning(5)[1:-1, None, None], (1, 2, 3))
    lines = [r for z in range(3) for r in readouts(volume[:, z], kspace_encode_step_2=z)]
    assert np.array_equal(
        opened(save_mrd(path, lines, mrd_xml((45, 39, 3)))).read(()).kspace[0], volume
    )


@pytest.mark.parametrize("mode", ["embedded", "separate"])
def test_each_readout_goes_to_its_use(path, noise, mode):
    gain = 1 if mode == "embedded" else 7
    lines = [
        *(readout(samples, flags=[19]) for samples in noise[:2]),
        *readouts(1000 * KSPACE, [19, 21], flags=[23]),
        *readouts(KSPACE[:2], [17, 18, 19]),
        *readouts(KSPACE, [y for y in range(0, 39, 3) if y != 18]),
        *readouts(KSPACE, [18], flags=[21]),
        *readouts(gain * KSPACE, [17, 19, 20], flags=[20]),
    ]
    scan = opened(save_mrd(path, lines, mrd_xml(encoding=MODE.format(mode))))
    unit, measured = scan.read(()), np.arange(39) % 3 == 0
    measured[[17, 19, 20]] = mode == "embedded"
    assert np.array_equal(unit.kspace[0], KSPACE * measured[:, None])
    if mode == "separate":
        assert np.array_equal(unit.calibration[:, 19], 7 * KSPACE[:, 19])
        assert np.count_nonzero(unit.calibration[0, :, 0]) == 4
    assert scan.notes[0] == (
        "readouts: 12 imaging; 1 imaging and calibration; 3 calibration; 2 noise; "
        "3 of other coils, left out; 2 navigator or other, left out"
    )


@pytest.mark.parametrize(("start", "centre"), [(0, 23), (0, 24), (8, 23), (8, 24), (8, 16)])
def test_a_reversed_echo_agrees_with_a_forward_one(path, start, centre):
    kspace, shared = to_kspace(phantom(39, 48))[..., start:], {"read_dir": (-1, 0, 0)}
    lines = readouts(kspace, center_sample=24 - start, **shared)
    lines += readouts(kspace[..., ::-1], flags=[22], contrast=1, center_sample=centre, **shared)
    unit = opened(save_mrd(path, lines, mrd_xml((48, 39, 1)))).read(())
    assert np.array_equal(unit.kspace[..., start:], [kspace, kspace])


@pytest.mark.parametrize("bandwidth", [None, 0.8])
def test_noise_is_scaled_by_dwell_time_and_bandwidth(path, noise, bandwidth):
    tag = "relativeReceiverNoiseBandwidth"
    xml = mrd_xml(system=f"<{tag}>{bandwidth}</{tag}>" if bandwidth else "")
    lines = [readout(samples, flags=[19], sample_time_us=10) for samples in noise]
    lines += readouts() + readouts(contrast=1, sample_time_us=2.5)
    found = opened(save_mrd(path, lines, xml)).noise_covariance * (bandwidth or 1)
    assert np.allclose(found / [[[2]], [[4]]], COVARIANCE, atol=0.4)


def test_removing_oversampling_keeps_the_noise_of_a_sample(path, noise):
    lines = readouts(noise[:39, :, :90].swapaxes(0, 1)) + [readout(n, flags=[19]) for n in noise]
    scan = opened(save_mrd(path, lines, mrd_xml((90, 39, 1), (45, 39, 1))))
    power = (abs(scan.read(()).kspace[0]) ** 2).mean((1, 2))
    assert np.allclose(power, scan.noise_covariance[0].diagonal(), rtol=0.1)


def test_a_separate_noise_scan_is_matched_by_coil_label(tmp_path, path, noise):
    def labelled(names):
        return mrd_xml(
            system="".join(f"<coilLabel><coilName>{n}</coilName></coilLabel>" for n in names)
        )

    save_mrd(path, readouts(), labelled("abcd"))
    lines = [readout(samples[[2, 0, 1, 3]], flags=[19]) for samples in noise]
    scan = opened(path, noise_scan=save_mrd(tmp_path / "n.h5", lines, labelled("cabd")))
    assert np.allclose(scan.noise_covariance[0], COVARIANCE, atol=0.4)
    with pytest.raises(DataError, match="coils are not those"):
        opened(path, noise_scan=save_mrd(tmp_path / "o.h5", lines, labelled("cabx")))
    assert "must be estimated" in opened(path).notes[-1]


def test_sets_are_contrasts_and_averages_are_counted(path):
    lines = readouts() + readouts(2 * KSPACE, set=1)
    for average, gain in enumerate((0.5, 1.5, 1), 1):
        lines += readouts(gain * KSPACE, [18, 19], average=average)
    unit = opened(save_mrd(path, lines)).read(())
    assert np.allclose(unit.kspace, [KSPACE, 2 * KSPACE], atol=1e-5)
    assert unit.counts[:, 17:21, 0].tolist() == [[1, 4, 4, 1], [1, 1, 1, 1]]


def test_identical_counters_are_never_merged_silently(path):
    save_mrd(path, readouts() + readouts(3 * KSPACE))
    with pytest.raises(UsageError, match=r"39 duplicates.*--repeats contrasts"):
        opened(path)
    assert_images(opened(path, repeats="averages"), 2 * IMAGES)
    assert_images(opened(path, repeats="contrasts"), [IMAGES, 3 * IMAGES])


def test_one_slice_of_many_readouts_needs_little_memory(path):
    with h5py.File(save_mrd(path, readouts()), "r+") as file:
        records = np.repeat(file["dataset/data"][()], 1300)
        records["head"]["idx"]["slice"] = np.arange(len(records)) % 1300
        del file["dataset/data"]
        file["dataset/data"] = records
    scan = opened(path)
    tracemalloc.start()
    assert_images(scan, index=(777,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 50


def test_interleaved_calibration_pools_the_repetitions(path):
    lines = [readout(KSPACE[:, y], y, repetition=y % 2) for y in range(39)]
    unit = opened(save_mrd(path, lines, mrd_xml(encoding=MODE.format("interleaved")))).read((1,))
    assert unit.counts.sum() == 19 * 45
    assert np.array_equal(unit.calibration, KSPACE)


def test_threads_read_at_once(path):
    scan, interval = opened(save_mrd(path, readouts())), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            units = list(pool.map(scan.read, [()] * 200))
    finally:
        sys.setswitchinterval(interval)
    assert all(np.array_equal(unit.kspace[0], KSPACE) for unit in units)


def test_several_scans_in_one_file(path):
    save_mrd(save_mrd(path, readouts(), group="a"), readouts(2 * KSPACE), group="b")
    with pytest.raises(UsageError, match=r"a, b.*--dataset"):
        opened(path)
    assert_images(opened(path, dataset="b"), 2 * IMAGES)


@pytest.mark.parametrize(("slices", "vendor"), [("0-3", ""), ("2-3", "SIEMENS"), ("0,2,3", "")])
def test_a_marker_lands_at_its_place_in_the_patient(cli, path, slices, vendor):
    read, phase, normal = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix().T
    centre, lines = np.array([30, -20, 45]), []
    marker = centre + 2 * 9 * read - 3 * 11 * phase + 2 * 5.5 * normal  # LPS, in the third slice
    kx, ky = np.meshgrid((np.arange(45) - 22) / 90, (np.arange(39) - 19) / 117)
    for counter, place in enumerate((0, 2, 1, 3)):
        position = centre + place * 5.5 * normal
        cycles = kx * ((marker - position) @ read) + ky * ((marker - position) @ phase)
        signal = (1 if place == 2 else 0.01) * np.exp((2j if vendor else -2j) * np.pi * cycles)
        where = {"position": position, "read_dir": read, "phase_dir": phase, "slice_dir": normal}
        lines += readouts(signal[None], slice=counter, **where)
    save_mrd(path, lines, mrd_xml(system=f"<systemVendor>{vendor}</systemVendor>"))
    cli("recon", path, "--method", "zero-filled", "--slices", slices, "-o", "out")
    image = nibabel.load("out/mean.nii.gz")
    voxel = np.unravel_index(np.nanargmax(image.get_fdata()), image.shape)
    for affine, code in (image.get_qform(coded=True), image.get_sform(coded=True)):
        assert code == 1
        assert np.allclose(affine @ [*voxel, 1], [*(marker * [-1, -1, 1]), 1], atol=0.01)
    assert not any(b"SECRET" in file.read_bytes() for file in (path.parent / "out").iterdir())


RAMP = "<userParameterLong><name>rampUpTime</name><value>90</value></userParameterLong>"
BANDS = "<multiband><multiband_factor>2</multiband_factor></multiband>"


@pytest.mark.parametrize(
    ("xml", "name"),
    [
        (mrd_xml(trajectory="epi"), "EPI"),
        (mrd_xml(encoding=f"<trajectoryDescription>{RAMP}</trajectoryDescription>"), "ramp"),
        (mrd_xml(encoding=f"<parallelImaging>{BANDS}</parallelImaging>"), "multi-slice"),
        (mrd_xml(limits=(38, 0)), "does not fit a matrix"),
        (mrd_xml((60000, 60000, 1)), "over the limit"),
        (mrd_xml().replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>'), "entities"),
    ],
    ids=lambda value: value[:12],
)
def test_scans_outside_the_model_are_refused_by_name(path, xml, name):
    with pytest.raises(DataError, match=name):
        opened(save_mrd(path, readouts(), xml))


def test_alternating_readouts_are_epi(path):
    with pytest.raises(DataError, match="EPI"):
        opened(save_mrd(path, [readout(KSPACE[:, y], y, [22] * (y % 2)) for y in range(39)]))


@pytest.mark.parametrize("is_new", [True, False])
def test_twix(tmp_path, noise, is_new):
    twixtools = pytest.importorskip("twixtools")
    lines = [(WIDE[:, y], {"Lin": y}, []) for y in range(39)]
    lines += [(WIDE[:, y, ::-1], {"Lin": y, "Eco": 1}, ["REFLECT"]) for y in range(39)]
    lines += [(3 * WIDE[:, y], {"Lin": y}, ["PATREFSCAN"]) for y in range(15, 24)]
    lines += [(1000 * WIDE[:, 19], {"Lin": 19}, ["PHASCOR"])]
    quiet = [(samples, {}, ["NOISEADJSCAN"]) for samples in noise]
    if is_new:
        adjustment = twix_measurement(quiet, is_new, tProtocolName='"AdjCoilSens"')
        measurements, noise_dwell = [adjustment, twix_measurement(lines, is_new)], 5
    else:
        measurements, noise_dwell = [twix_measurement(quiet + lines, is_new)], 15
    path = save_twix(tmp_path / "meas.dat", measurements, is_new)
    theirs = twixtools.read_twix(str(path), parse_pmu=False, parse_geometry=False, verbose=False)
    assert np.array_equal(theirs[-1]["mdb"][-1].data, lines[-1][0])

    scan = opened(path)
    assert (scan.sizes["contrast"], scan.geometry.voxel_size) == (2, pytest.approx((2, 3, 4)))
    assert_images(scan)
    assert np.allclose(scan.read(()).calibration[:, 15:24], 3 * KSPACE[:, 15:24], atol=1e-4)
    assert np.allclose(scan.noise_covariance * 2.5 / noise_dwell, COVARIANCE, atol=0.4)

    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(DataError, match="truncated"):
        opened(path)
    save_twix(path, [twix_measurement(lines, is_new, **{"sFastImaging.lEPIFactor": 39})], is_new)
    with pytest.raises(DataError, match="EPI"):
        opened(path)


def test_real_twix_agrees_with_twixtools(scans):
    twixtools = pytest.importorskip("twixtools")
    path = scans / "twix_gre_2ch_2reps.dat"
    measurement = twixtools.read_twix(str(path), verbose=False)[-1]
    theirs = np.squeeze(twixtools.map_twix(measurement, verbose=False)["image"][:])
    scan, images = opened(path), to_images(theirs[1].swapaxes(0, 1))[..., 64:192]
    assert np.allclose(to_images(scan.read((1,)).kspace[0]), images, atol=1e-5 * abs(images).max())
    place = measurement["geometry"][0]
    lps = np.diag([-1, -1, 1, 1]) @ scan.geometry.affine
    assert np.allclose(lps[:3, :2], 1.5 * place.prs_to_pcs()[:, [1, 0]], atol=1e-4)
    assert np.allclose((lps @ [64, 64, 0, 1])[:3], place.offset, atol=1e-3)


def test_real_spine_coils_lie_behind_the_body_coils(scans):
    scan = opened(scans / "ismrmrd_skyra_R3_14ch.h5")
    power = (abs(to_images(scan.read(()).kspace[0])) ** 2).sum(-1)
    anterior = scan.geometry.affine[1, 1] * (power @ np.arange(144)) / power.sum(-1)
    is_body = np.isin(np.arange(14), [0, 1, 6, 7, 12, 13])
    assert anterior[is_body].mean() - anterior[~is_body].mean() > 20


@pytest.mark.slow
def test_real_noise_level_agrees_with_the_difference_of_repetitions(cli, scans, tmp_path):
    path = scans / "twix_gre_2ch_2reps.dat"
    first, second = (opened(path).read((number,)).kspace for number in range(2))
    cli("recon", path, "-o", "out")
    reported = re.findall(r'"noise_std":\s*\[([^]]*)', (tmp_path / "out/recon.json").read_text())
    assert float(reported[0]) == pytest.approx(np.std(first - second) / np.sqrt(2), rel=0.1)
