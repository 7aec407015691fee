"""Motion and errors between shots: mended or owned up to, and never found in a sound scan."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from mrisbl.linalg.fft import to_image
from mrisbl.mri.central_lines import CentralLines
from mrisbl.mri.line_model import DX, DY, LineErrors
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import make_settings
from mrisbl.scan import Measurement
from mrisbl.simulate import flaws
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom

GRID = (64, 56)
LINE = np.arange(GRID[0])[:, None] - GRID[0] // 2
MASK = np.broadcast_to((LINE % 2 == 0) | (abs(LINE) <= 10), GRID)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in a run. On a busy machine, BLAS's threads make small products very slow."""
    with threadpool_limits(1):
        yield


def scan(contrasts=1, coils=6):
    images = phantom(GRID, contrasts)
    return images, acquire(images, coil_maps(coils, GRID), 0.01, np.random.default_rng(0))


def moved(kspace, first_line, shift):
    """By rolling the coil images, which owes nothing to the phase ramps under test."""
    later = np.fft.fftn(np.roll(np.fft.ifftn(kspace, axes=(2, 3)), shift, (2, 3)), axes=(2, 3))
    later *= (-1) ** sum(shift)  # k-space is centred
    return np.where(first_line <= LINE, later, kspace)


def reconstruct(kspace, mask=MASK):
    counts = np.broadcast_to(mask, (len(kspace), *GRID)).astype(np.uint16)
    measurement = Measurement((kspace * mask).astype(np.complex64), counts)
    return reconstruct_unit(measurement, make_settings({}), np.random.default_rng(0))


def error(result, images):
    return np.linalg.norm(abs(result.mean) - abs(images)) / np.linalg.norm(images)


def coverage(result, images):
    inside = abs(images) > 0.1 * abs(images).max()
    return np.mean((abs(abs(result.mean) - abs(images)) < 1.96 * result.magnitude_std)[inside])


@pytest.fixture(scope="module")
def sound():
    images, kspace = scan()
    return images, kspace, reconstruct(kspace)


def test_a_shift_is_the_phase_of_a_rolled_image():
    kspace = scan()[1]
    errors = LineErrors.shared((LINE >= 5).T, {DY: 1, DX: 1}).at(np.array([2.0, -3.0]))
    restored = errors.removed_from(moved(kspace, 5, (2, -3)))
    np.testing.assert_allclose(to_image(restored, (2, 3)), to_image(kspace, (2, 3)), atol=1e-4)


def test_the_central_lines_tell_their_own_phases():
    phases = 0.2 * np.random.default_rng(1).standard_normal(LINE.shape)
    centre = CentralLines.of(scan()[1][0] * np.exp(1j * phases) * MASK, MASK)
    misses = centre.phases(50, with_gains=False).real.mean(0) - phases[centre.rows, 0]
    trend = np.polyval(np.polyfit(centre.rows, misses, 1), centre.rows)
    assert np.std(misses - trend) < 0.02


@pytest.mark.parametrize("coils", [1, 2, 6])
@pytest.mark.parametrize("signal", [0, 1])
def test_sound_scans_and_pure_noise_raise_no_alarm(coils, signal):
    rng = np.random.default_rng(2)
    found = reconstruct(acquire(signal * phantom(GRID, 1), coil_maps(coils, GRID), 0.01, rng))
    assert "motion" in found.diagnostics.checks
    assert not found.diagnostics.failure
    assert not found.diagnostics.corrections.keys() & {"motion", "shot_errors", "line_errors"}


@pytest.mark.parametrize(("first_line", "shift"), [(4, (2, 0)), (14, (-1, 2)), (-6, (0, 1))])
def test_a_sudden_move_is_undone(sound, first_line, shift):
    images, kspace, clean = sound
    result = reconstruct(moved(kspace, first_line, shift))
    assert f"on lines {first_line} to 31" in result.diagnostics.corrections["motion"]
    assert error(result, images) < 1.5 * error(clean, images)
    assert coverage(result, images) > 0.88


def test_the_centre_stays_in_place_if_both_sides_moved(sound):
    images, kspace, clean = sound
    result = reconstruct(np.where(abs(LINE) < 8, kspace, moved(kspace, -32, (1, 2))))
    assert "on lines -32 to -8 and 8 to 31" in result.diagnostics.corrections["motion"]
    assert error(result, images) < 1.5 * error(clean, images)


@pytest.mark.parametrize("phases", [(0, 0.5), (0, 0.3, -0.6, 0.2), (0.1j, -0.1j)])
def test_phases_and_gains_of_shots_are_removed_and_need_no_second_set(sound, phases):
    images, kspace, clean = sound
    result = reconstruct(kspace * np.exp(1j * np.array(phases)[LINE % len(phases)]))
    assert f"{len(phases)} interleaved shots" in result.diagnostics.corrections["shot_errors"]
    assert result.diagnostics.map_sets == 1
    assert error(result, images) < 1.1 * error(clean, images)


def test_phases_of_single_lines_are_lessened_and_the_error_bars_hold_the_rest(sound):
    images, kspace, _ = sound
    flawed = flaws.line_phases(kspace, 0.2, np.random.default_rng(4))
    result = reconstruct(flawed)
    assert "single lines" in result.diagnostics.corrections["line_errors"]
    unmended = np.linalg.norm(to_image(flawed, (2, 3)), axis=1)
    assert error(result, images) < np.linalg.norm(unmended - abs(images)) / np.linalg.norm(images)
    assert coverage(result, images) > 0.88


def test_only_the_flawed_contrast_is_changed():
    images, kspace = scan(contrasts=2)
    clean = reconstruct(kspace)
    result = reconstruct(np.stack([kspace[0], flaws.two_shots(kspace, 0.5)[1]]))
    assert result.diagnostics.corrections["shot_errors"].endswith("shots in contrast 1")
    assert "contrast 0" not in result.diagnostics.corrections["shot_errors"]
    assert error(result, images) < 1.1 * error(clean, images)


def test_a_shift_of_its_own_for_each_line_fails(sound):
    shifts = np.random.default_rng(3).standard_normal(LINE.shape)
    ramps = np.exp(2j * np.pi * shifts * np.fft.fftshift(np.fft.fftfreq(GRID[1])))
    result = reconstruct(sound[1] * ramps)
    assert "lines of k-space disagree" in result.diagnostics.failure
    assert np.isinf(result.magnitude_std).all()


@pytest.mark.parametrize("flaw", ["two-shots", "line-phases"])
def test_one_coil_is_mended_or_fails(flaw):
    images, kspace = scan(coils=1)
    kspace = flaws.add_flaws("kspace", kspace, {flaw: 0.4}, rng=np.random.default_rng(5))
    result = reconstruct(kspace, np.ones(GRID, bool))
    assert result.diagnostics.failure or "shot_errors" in result.diagnostics.corrections
    assert coverage(result, images) > 0.88
