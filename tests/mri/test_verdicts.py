"""Flawed scans are mended, covered or failed, and sound ones pass."""

from dataclasses import replace

import numpy as np
import pytest

from mrisbl.errors import DataError
from mrisbl.linalg.fft import to_kspace
from mrisbl.mri import repairs
from mrisbl.mri.calibration import Noise
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.sample_noise import sample_variances
from mrisbl.mri.settings import make_settings
from mrisbl.scan import Measurement
from mrisbl.simulate import flaws
from mrisbl.simulate.phantom import phantom
from tests.mri.test_reconstruct import PLANE, distance, simulate

GRID = (96, 80)
LINES = np.arange(GRID[0])[:, None] - GRID[0] // 2


def regular(coils=6, **options):
    case = simulate(GRID, coils=coils, **options)
    case.mask[:] = (LINES % 2 == 0) | (abs(LINES) <= 10)
    return case


def coverage(case, result):
    held = abs(abs(result.mean) - abs(case.truth)) < 1.96 * result.magnitude_std
    return held[abs(case.truth) > 0.1].mean()


def assert_failed(result, cause):
    assert cause in result.diagnostics.failure
    assert np.isinf(result.variance).all() and np.isinf(result.magnitude_std).all()
    assert np.isfinite(result.mean).all()


@pytest.fixture(scope="module")
def clean():
    return regular().solve()


def test_a_sound_scan_gets_every_check_and_no_correction(clean):
    found = clean.diagnostics
    assert found.failure is None and not found.corrections and found.model_error < 0.01
    assert {"unmeasured_centre", "interference", "map_misfit", "held_out", "last_step"} <= set(
        found.checks
    )


@pytest.mark.parametrize("coils", [1, 2, 8])
@pytest.mark.parametrize("method", ["cofem", "sense"])
def test_pure_noise_passes(coils, method):
    case = simulate((64, 64), coils=coils, acceleration=2, truth=np.zeros((1, 64, 64), "F"))
    found = case.solve(method=method).diagnostics
    assert found.failure is None and not found.corrections


def test_spikes_are_left_out(clean, rng):
    case = regular()
    case.kspace = flaws.spikes(case.kspace * case.mask[:, None], 0.3, rng)
    result = case.solve()
    assert "3 samples" in result.diagnostics.corrections["spikes"]
    assert case.error(result) < 1.05 * case.error(clean)


@pytest.mark.parametrize("width", [8, 40, 72, 80])
def test_the_peaks_of_a_box_are_no_spikes(width):
    image = np.zeros((1, 1, *GRID), np.complex64)
    image[..., :width, :width] = 1
    kspace = to_kspace(image + 1e-4 * phantom(GRID), PLANE)
    assert repairs.without_spikes(Measurement(kspace, np.ones((1, *GRID), np.uint16)))[1] == 0


def test_a_late_echo_gives_the_same_image_under_its_phase_ramp(clean):
    case, ramp = regular(), np.exp(2j * np.pi * 17 * (np.arange(80) - 40) / 80)
    case.kspace = np.roll(case.kspace, 17, -1)
    result = case.solve()
    assert "echo_offset" in result.diagnostics.corrections
    assert distance(result.mean, clean.mean * ramp) < 0.01


@pytest.mark.slow
@pytest.mark.xfail(
    strict=True, reason="the spot's aliases leave 1.6 times the error in its columns"
)
def test_a_bright_spot_does_not_spoil_the_rest():
    plain = simulate((48, 48), coils=6, acceleration=2.5)
    case = simulate(coils=6, acceleration=2.5, truth=flaws.bright_spot(plain.truth, 50))
    away = np.ones((1, 48, 48), bool)
    away[:, 7:17, 19:29] = False
    errors = [distance(abs(c.solve().mean)[away], abs(c.truth)[away]) for c in (plain, case)]
    assert errors[1] < 1.25 * errors[0]


@pytest.mark.parametrize(("coils", "size"), [(6, 3), (1, 3)])
def test_a_strong_zipper_fails(coils, size, rng):
    case = regular(coils)
    case.kspace = flaws.zipper(case.kspace * case.mask[:, None], size, rng)
    assert_failed(case.solve(), "interference")


def test_the_error_bars_cover_a_faint_zipper(rng):
    case = regular()
    case.kspace = flaws.zipper(case.kspace * case.mask[:, None], 0.1, rng)
    result = case.solve()
    assert result.diagnostics.failure is None and coverage(case, result) > 0.9


@pytest.mark.parametrize("independent", [False, True])
def test_wrong_maps_fail(independent):
    case = simulate(contrasts=2, coils=6)
    case.maps = flaws.flipped_maps(case.maps)
    assert_failed(case.solve(given_maps=True, independent=independent), "coil maps")


@pytest.mark.parametrize(
    ("coils", "kept"), [(1, LINES != 0), (1, LINES % 2 == 0), (6, abs(LINES - 2) > 2)]
)
def test_a_gap_at_the_centre_fails(coils, kept):
    case = simulate(GRID, coils=coils, acceleration=1)
    case.mask &= kept
    assert_failed(case.solve(), "centre of k-space")


def test_with_given_maps_the_coils_fill_the_centre():
    case = simulate(coils=8)
    case.mask[:] = np.arange(64)[:, None] % 4 == 0
    assert case.solve(given_maps=True).diagnostics.failure is None


def test_the_error_bars_of_a_filtered_scan_hold():
    case = simulate((128, 128), coils=1, acceleration=1, noise=0.05)
    smooth = flaws.kspace_filter(to_kspace(case.truth[:, None], PLANE), 1)
    truth = np.fft.fftshift(
        np.fft.ifft2(np.fft.ifftshift(smooth[:, 0], PLANE), norm="ortho"), PLANE
    )
    case = replace(case, kspace=flaws.kspace_filter(case.kspace, 1), truth=truth)
    result = case.solve()
    assert "filter" in result.diagnostics.corrections and coverage(case, result) > 0.85


@pytest.mark.parametrize("coils", [1, 6])
def test_a_given_noise_level_far_above_the_data_s_is_refused(coils):
    with pytest.raises(DataError, match="check its units"):
        simulate(coils=coils).solve(noise=1.0)


def test_a_noise_scan_gives_the_thermal_level_and_the_level_used_is_reported(rng):
    case = regular(noise=0.02)
    measurement = Measurement(case.kspace * case.mask[:, None], case.mask.astype(np.uint16))
    scan = Noise(0.01**2 * np.eye(6)[None], exact=False, source="noise scan")
    found = reconstruct_unit(measurement, make_settings({}), rng, scan).diagnostics
    assert found.thermal_noise_std == pytest.approx([0.01])
    assert found.noise_std == pytest.approx([0.02], rel=0.1)


def test_white_noise_stays_white_and_model_error_gets_its_own_variance(rng):
    white = rng.chisquare(16, 4000) / 16
    assert sample_variances(white, 0, 100 * white.sum()) is None
    true = np.where(np.arange(4000) % 400 < 80, 50.0, 1.0)
    found = sample_variances(white * true, 0, 100 * white.sum())
    assert np.median(found[true == 1]) == pytest.approx(1, rel=0.1)
    assert np.median(found[true > 1]) == pytest.approx(50, rel=0.1)


@pytest.mark.parametrize("noise", [None, 0.01])
def test_error_that_follows_the_signal_does_not_raise_the_thermal_level(noise, clean, rng):
    case = regular()
    case.kspace *= 1 + 0.06 * (rng.standard_normal((*case.kspace.shape, 2)) @ [1, 1j]).astype("F")
    result = case.solve(noise, given_maps=True)
    assert "sample_noise" in result.diagnostics.corrections and result.diagnostics.failure is None
    assert result.diagnostics.thermal_noise_std == pytest.approx([0.01], rel=0.25)
    assert result.diagnostics.model_error == pytest.approx(0.06 * 2**0.5, rel=0.3)
    assert coverage(case, result) > 0.88


def test_sense_says_whether_cg_converged():
    case = regular()
    short, long = (case.solve(method="sense", cg_steps=n).diagnostics for n in (2, 200))
    assert not short.converged and short.cg_residual > 1e-3
    assert long.converged and long.cg_residual < 1e-4
