from dataclasses import dataclass, replace

import numpy as np
import pytest

from mrisbl.errors import DataError
from mrisbl.linalg.fft import to_image
from mrisbl.mri.calibration import Noise
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import make_settings
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

PLANE = (-2, -1)


@dataclass
class Case:
    truth: np.ndarray
    maps: np.ndarray
    kspace: np.ndarray
    mask: np.ndarray

    def solve(self, noise=None, given_maps=False, **settings):
        measurement = Measurement(
            (self.kspace * self.mask[:, None]).astype(np.complex64),
            self.mask.astype(np.uint16),
            maps=self.maps if given_maps else None,
        )
        known = None if noise is None else Noise.given(noise, *self.kspace.shape[:2])
        rng = np.random.default_rng(0)
        return reconstruct_unit(measurement, make_settings(settings), rng, known)

    def error(self, result):
        return np.linalg.norm(abs(result.mean) - abs(self.truth)) / np.linalg.norm(self.truth)


def simulate(grid=(64, 56), contrasts=1, coils=4, acceleration=2.5, noise=0.01, truth=None):
    rng = np.random.default_rng(1)
    truth = phantom(grid, contrasts) if truth is None else truth
    maps = coil_maps(coils, truth.shape[1:]) if coils > 1 else np.ones_like(truth[:1])
    masks = [
        make_mask("lines", maps.shape[1:], acceleration, calibration=12, rng=rng) for _ in truth
    ]
    return Case(truth, maps, acquire(truth, maps, noise, rng), np.stack(masks))


def distance(a, b):
    return np.linalg.norm(a.astype(complex) - b) / np.linalg.norm(b.astype(complex))


def test_each_method_earns_its_place():
    case = simulate(contrasts=3, acceleration=3)
    choices = [{}, {"independent": True}, {"method": "sense"}, {"method": "zero-filled"}]
    joint, alone, sense, zero_filled = (case.error(case.solve(**choice)) for choice in choices)
    assert 1.1 * joint < alone < sense < zero_filled
    assert joint < case.error(case.solve(preset="paper")) < zero_filled


@pytest.mark.xfail(strict=True, reason="the gain is 1.19")
def test_joining_contrasts_gains_a_fifth():
    case = simulate(contrasts=3, acceleration=3)
    assert 1.2 * case.error(case.solve()) < case.error(case.solve(independent=True))


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("factor", [1e-9, 1e-7, 1e5, 1e7])
def test_the_scale_of_the_data_only_scales_the_result(factor, coils):
    case = simulate(coils=coils)
    plain, scaled = case.solve(), replace(case, kspace=case.kspace * factor).solve()
    assert distance(scaled.mean, plain.mean * factor) < 1e-4
    assert distance(scaled.variance, plain.variance.astype(float) * factor**2) < 1e-3
    assert distance(scaled.phase_std, plain.phase_std) < 1e-2


def test_scaling_one_contrast_changes_nothing_in_the_others():
    case, gains = simulate(contrasts=3), np.array([1, 100, 1])[:, None, None]
    plain, scaled = case.solve(), replace(case, kspace=case.kspace * gains[:, None]).solve()
    assert distance(scaled.mean / gains, plain.mean) < 1e-4
    assert distance(scaled.variance / gains**2, plain.variance) < 1e-3
    np.testing.assert_allclose(scaled.diagnostics.noise_std, 0.01 * gains.ravel(), rtol=0.15)


@pytest.mark.parametrize("coils", [1, 4])
def test_variance_rises_with_fewer_samples_and_with_more_noise(coils):
    usual, sparser, noisier = (
        simulate((96, 96), coils=coils, acceleration=acceleration, noise=noise).solve().variance
        for acceleration, noise in ((1.5, 0.01), (3, 0.01), (1.5, 0.08))
    )
    assert sparser.mean() > 1.5 * usual.mean() < noisier.mean()


def test_without_a_prior_full_data_give_the_inverse_transform_and_the_noise_variance():
    case = simulate(coils=1, acceleration=1, noise=0.05)
    result = case.solve(noise=0.05, strength=1e-6, self_check=False)
    assert distance(result.mean, to_image(case.kspace[:, 0], PLANE)) < 1e-3
    np.testing.assert_allclose(result.variance, 0.05**2, rtol=0.2)
    assert result.variance.mean() == pytest.approx(0.05**2, rel=0.02)
    assert np.mean(result.magnitude_std**2) == pytest.approx(0.05**2 / 2, rel=0.05)


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("noise", [0, 0.002, 0.02, 0.2])
def test_full_data_come_back_as_well_as_by_the_inverse_transform(noise, coils):
    case = simulate((96, 80), coils=coils, acceleration=1, noise=noise)
    direct = abs((to_image(case.kspace, PLANE) * case.maps.conj()).sum(1))
    assert case.error(case.solve()) < distance(direct, abs(case.truth)) + 0.002


@pytest.mark.parametrize("grid", [(45, 39), (46, 42), (48, 40)])
@pytest.mark.parametrize("method", ["cofem", "sense", "zero-filled"])
def test_a_point_keeps_its_place_and_its_phase(grid, method):
    truth = np.zeros((1, *grid), np.complex64)
    truth[0, 7, 29] = np.exp(1j)
    for coils in (1, 4):
        case = simulate(truth=truth, coils=coils, acceleration=1, noise=1e-4)
        mean = case.solve(method=method, given_maps=coils > 1).mean
        assert distance(mean, truth) < 0.02


def test_dim_anatomy_is_kept_and_no_pixel_is_certain():
    truth = phantom((64, 56))
    truth[:, 26:38, 22:34] = 0.03
    result = simulate(truth=truth, acceleration=2, noise=0.002).solve()
    assert abs(result.mean[0, 28:36, 24:32]).mean() == pytest.approx(0.03, rel=0.15)
    assert result.variance.min() > 0


def test_where_given_maps_are_zero_the_image_is_zero_but_not_certain():
    case = simulate()
    case.maps = case.maps * (abs(case.truth) > 1e-3).any((0, 1))
    result, unseen = case.solve(given_maps=True), ~case.maps.any(0)
    assert unseen.any() and not result.mean[:, unseen].any()
    assert result.variance.min() > 0 and case.error(result) < 0.08


def test_correlated_noise_is_learned_as_well_as_it_is_given(rng):
    case = simulate(coils=6, noise=0)
    colouring = 0.01 * (np.eye(6) + 1) * np.array([1, 1, 1, 1, 1, 6])[:, None]
    white = acquire(0 * case.truth, case.maps, 1, rng)
    case.kspace += np.einsum("ab,cbyx->cayx", colouring, white)
    learned, given = case.solve(given_maps=True), case.solve(colouring @ colouring.T, True)
    level = np.sqrt(np.mean(np.diag(colouring @ colouring.T)))
    assert case.error(learned) < 1.1 * case.error(given) < 0.9 * case.error(case.solve(level, True))
    assert learned.diagnostics.noise_std[0] == pytest.approx(level, rel=0.1)


def test_averaged_samples_count_for_more(rng):
    truth = phantom((48, 40))
    kspace = acquire(truth, np.ones_like(truth), 0.1 / 2, rng)
    settings = make_settings({"strength": 1e-6, "self_check": False})
    counts = np.full(truth.shape, 4, np.uint16)
    result = reconstruct_unit(Measurement(kspace, counts), settings, rng, Noise.given(0.1, 1, 1))
    assert result.variance.mean() == pytest.approx(0.1**2 / 4, rel=0.02)


@pytest.mark.parametrize("given_maps", [False, True])
def test_a_dead_coil_does_no_harm(given_maps):
    case = simulate(coils=8, acceleration=2)
    case.kspace[:, 3] = 0
    if not given_maps:
        case.truth = case.truth * np.linalg.norm(np.delete(case.maps, 3, 0), axis=0)
    assert case.error(case.solve(given_maps=given_maps)) < 0.04


def test_of_a_contrast_without_samples_nothing_is_known():
    case = simulate(contrasts=2)
    case.mask[0] = False
    result = case.solve()
    assert not result.mean[0].any() and np.isinf(result.variance[0]).all()
    assert distance(abs(result.mean[1]), abs(case.truth[1])) < 0.1


def test_coils_without_a_calibration_region_ask_for_maps():
    case = simulate()
    case.mask[:] = np.arange(64)[:, None] % 2 == 0
    with pytest.raises(DataError, match="--maps"):
        case.solve()
    assert case.error(case.solve(given_maps=True)) < 0.05


def test_a_given_noise_level_far_below_the_scatter_is_refused():
    case = simulate(coils=8, acceleration=2)
    with pytest.raises(DataError, match="check its units"):
        case.solve(noise=0.0005)
    assert case.solve(noise=0.005).diagnostics.noise_std == pytest.approx([0.005])


def test_error_bars_allow_for_a_centre_that_had_to_be_filled():
    case, rows = simulate((96, 96), coils=8, noise=0.001), np.arange(96)[:, None]
    case.mask[:] = (rows % 3 == 0) | (abs(rows - 47.5) < 4)
    result = case.solve()
    assert 0 < result.diagnostics.calibration_miss < 0.1
    covered = abs(abs(result.mean) - abs(case.truth)) < 1.96 * result.magnitude_std
    assert covered[abs(case.truth) > 0.1].mean() > 0.9


@pytest.mark.parametrize("noise", [0.02, 0.1])
def test_one_coils_noise_level_does_not_drain_into_the_image(noise):
    result = simulate((128, 128), coils=1, acceleration=1, noise=noise).solve()
    assert result.diagnostics.noise_std[0] == pytest.approx(noise, rel=0.12)


def test_a_very_clean_scan_does_not_drift_with_more_iterations():
    case = simulate((64, 64), coils=8, acceleration=2, noise=1e-4)
    early, late = (
        case.error(case.solve(given_maps=True, iterations=count, tolerance=0)) for count in (20, 80)
    )
    assert late < 1.1 * early
