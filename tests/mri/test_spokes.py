"""Delays and gains against those that were simulated, by a direct Fourier sum."""

import numpy as np
import pytest

from mrisbl.mri.spokes import shot_errors
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from mrisbl.simulate.trajectories import spiral

SIZE, GOLDEN = 64, 111.246


def spokes(count, degrees, oversampling=2):
    angles, samples = np.radians(degrees) * np.arange(count), oversampling * SIZE
    directions = np.stack([np.sin(angles), np.cos(angles)], -1)
    return directions[:, None] * (np.arange(samples) / samples - 0.5)[:, None]


def delayed(path, y, x, cross):
    return path + (path[:, 1:2] - path[:, :1]) @ np.array([[y, cross], [cross, x]])


def noise(rng, *shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / 2**0.5


def sampled(path, coils, rng, image=None):
    images = (phantom((SIZE, SIZE))[0] if image is None else image) * coil_maps(coils, (SIZE, SIZE))
    y, x = np.exp(-2j * np.pi * np.moveaxis(path, -1, 0)[..., None] * (np.arange(SIZE) - SIZE // 2))
    samples = (y @ images[:, None] * x).sum(-1) / SIZE
    return samples + 0.02 * noise(rng, *samples.shape)


@pytest.mark.parametrize(
    ("path", "coils", "delays"),
    [
        (spokes(33, 180 / 33), 1, (0.3, -0.2, 0.05)),
        (spokes(25, 360 / 25, oversampling=1), 4, (-0.6, -0.7, 0)),
        (spokes(13, GOLDEN), 2, (-3, -3.5, 0.2)),
        (spokes(21, GOLDEN)[:, SIZE - 12 :], 2, (0.5, 1, -0.1)),
    ],
    ids=["half turn", "whole turn", "large", "asymmetric echo"],
)
def test_delays(path, coils, delays, rng):
    true_path = delayed(path, *delays)
    found = shot_errors(path, sampled(true_path, coils, rng), SIZE)
    assert found.delays == pytest.approx(delays, abs=0.02)
    np.testing.assert_allclose(path + found.shifts[:, None], true_path, atol=0.02 / SIZE)
    assert found.gains is None and not found.contradictory


@pytest.mark.parametrize("path", [spokes(21, GOLDEN), spiral(SIZE, 8, 1), spokes(140, GOLDEN)])
def test_gains(path, rng):
    gains = np.exp(0.1 * noise(rng, len(path)))
    found = shot_errors(path, sampled(path, 2, rng) * gains[:, None], SIZE)
    assert np.std(gains / found.gains) < 0.15 * np.std(gains)
    assert abs(found.gains).mean() == pytest.approx(1)
    assert found.delays is None and not found.contradictory


def test_delays_beside_the_phases_of_eddy_currents_and_missing_spokes(rng):
    path, kept = spokes(34, GOLDEN), np.arange(34) % 4 > 0
    gains = np.exp(0.6j * path[:, -1, 0])
    kspace = sampled(delayed(path, 0.4, 0.8, 0), 3, rng) * (gains * kept)[:, None]
    found = shot_errors(path, kspace, SIZE)
    assert found.delays == pytest.approx([0.4, 0.8, 0], abs=0.02)
    assert np.std((gains / found.gains)[kept]) < 0.01
    np.testing.assert_allclose(abs(found.gains), 1)


def test_a_stack_of_stars_takes_the_delays_of_its_central_plane(rng):
    plane = spokes(13, GOLDEN)
    path = np.concatenate([np.insert(plane, 0, z, axis=-1) for z in (-0.25, 0)])
    kspace = np.concatenate([sampled(delayed(plane, 1, 0.5, 0), 2, rng) * z for z in (0.1, 1)], 1)
    found = shot_errors(path, kspace, SIZE)
    assert found.delays == pytest.approx([1, 0.5, 0], abs=0.02)
    np.testing.assert_array_equal(found.shifts[:13], found.shifts[13:])


@pytest.mark.parametrize("path", [spokes(21, 180 / 21), spokes(7, GOLDEN), spiral(SIZE, 8, 2)])
@pytest.mark.parametrize("coils", [1, 8])
def test_sound_shots_and_pure_noise_are_left_alone(path, coils, rng):
    filtered_noise = noise(rng, coils, *path.shape[:2]) * np.cos(np.pi * np.hypot(*path.T).T)
    for kspace in sampled(path, coils, rng), filtered_noise:
        found = shot_errors(path, kspace, SIZE)
        assert not found.corrections() and not found.contradictory


@pytest.mark.parametrize("coils", [1, 4])
def test_wrong_angles_contradict_the_data(coils, rng):
    kspace = sampled(spokes(34, GOLDEN), coils, rng)
    assert shot_errors(spokes(34, 137.508), kspace, SIZE).contradictory


@pytest.mark.parametrize("degrees", [GOLDEN, 180 / 34])
def test_an_inversion_recovery_is_not_taken_for_gains(degrees, rng):
    path, image, times = spokes(34, degrees), phantom((SIZE, SIZE))[0], np.arange(34)[:, None] / 34
    dark = abs(image) <= np.median(abs(image[image != 0]))
    kspace = sum(
        sampled(path, 4, rng, image * tissue) * (1 - 2 * np.exp(-rate * times))
        for tissue, rate in ((dark, 2), (~dark, 5))
    )
    found = shot_errors(path, kspace, SIZE)
    assert found.contradictory and not found.corrections()
