import numpy as np
import pytest
from scipy.spatial import KDTree

from mrisbl.errors import UsageError
from mrisbl.simulate.masks import PATTERNS, make_mask


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("shape", [(45, 39), (64, 48), (20, 27, 5)])
@pytest.mark.parametrize("acceleration", [1, 1.1, 2.5, 4, 7])
def test_acceleration_is_met_and_the_centre_measured(pattern, shape, acceleration, rng):
    mask = make_mask(pattern, shape, acceleration, calibration=5, rng=rng)
    assert mask.shape == shape
    assert mask.dtype == bool
    readout = 1 if pattern == "poisson" and len(shape) == 2 else shape[-1]
    assert mask.sum() == readout * round(mask.size / readout / acceleration)
    assert mask[tuple(slice(n // 2 - 2, n // 2 + 3) for n in shape)].all()
    if readout > 1:
        assert (mask == mask[..., :1]).all()


@pytest.mark.parametrize(("n_lines", "step"), [(48, 4), (40, 8), (45, 3), (36, 4)])
def test_regular_lines_form_a_comb_through_the_centre(n_lines, step, rng):
    mask = make_mask("regular", (n_lines, 3), step, calibration=0, rng=rng)
    np.testing.assert_array_equal(mask[:, 0], (np.arange(n_lines) - n_lines // 2) % step == 0)


def test_shifted_combs_interleave(rng):
    masks = [make_mask("regular", (48, 2), 4, calibration=0, rng=rng, shift=n) for n in range(4)]
    assert (np.sum(masks, axis=0) == 1).all()


def test_regular_gaps_differ_by_at_most_one(rng):
    lines = np.flatnonzero(make_mask("regular", (200, 1), 4, calibration=16, rng=rng))
    assert set(np.diff(lines[lines < 92])) == set(np.diff(lines[lines >= 108])) == {5, 6}


def test_regular_in_3d_is_a_sheared_lattice(rng):
    plane = make_mask("regular", (8, 16, 1), 4, calibration=0, rng=rng)[..., 0]
    assert (plane.sum(1) == 4).all()
    np.testing.assert_array_equal(plane[1], np.roll(plane[0], 2))


def test_low_pass_keeps_the_central_lines(rng):
    mask = make_mask("low-pass", (40, 3), 4, calibration=0, rng=rng)
    assert np.flatnonzero(mask[:, 0]).tolist() == list(range(15, 25))


@pytest.mark.parametrize("pattern", ["lines", "poisson"])
def test_random_masks_follow_the_seed_and_thin_outwards(pattern):
    first, again, other = (
        make_mask(pattern, (128, 64), 4, calibration=0, rng=np.random.default_rng(seed))
        for seed in (0, 0, 1)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert first[48:80].mean() > 1.5 * first[:32].mean() > 0


def test_poisson_points_keep_apart(rng):
    points = np.argwhere(make_mask("poisson", (96, 96), 12, calibration=0, rng=rng))
    outer = points[np.hypot(*(points - 48).T) > 30]
    assert KDTree(outer).query(outer, 2)[0][:, 1].min() >= 2


@pytest.mark.parametrize("pattern", PATTERNS)
def test_partial_fourier_omits_the_start_of_y(pattern, rng):
    mask = make_mask(pattern, (6, 40, 2), 2, calibration=4, rng=rng, partial_fourier=0.75)
    assert not mask[:, :10].any()
    assert mask.mean() == 0.5


@pytest.mark.parametrize(
    ("acceleration", "options", "explanation"),
    [
        (4, {"calibration": 37}, "leaves 25 of 100 lines.*takes 37.*at most 2.7"),
        (1, {"calibration": 0, "partial_fourier": 0.75}, "at least 1.34"),
        (2, {"calibration": 0, "partial_fourier": 0.4}, "above 0.5"),
        (0.5, {"calibration": 0}, "1 to 100"),
        (float("nan"), {"calibration": 0}, "1 to 100"),
    ],
)
def test_impossible_requests_are_explained(acceleration, options, explanation, rng):
    with pytest.raises(UsageError, match=explanation):
        make_mask("lines", (100, 8), acceleration, rng=rng, **options)
