import numpy as np
import pytest

from mrisbl.linalg.fft import to_image
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.design.greedy import design_mask, design_next
from mrisbl.mri.design.planes import planes
from mrisbl.mri.design.posteriors import Prospective
from mrisbl.mri.sampling import MaskedFourier
from mrisbl.scan import Measurement
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from mrisbl.tools.design.comparison import USUAL_PATTERNS, Trial, usual_mask

GRID = (64, 64)
LINES = GridCandidates(GRID[:1])


def full(grid=GRID, contrasts=1, coils=4, height=0.0):
    images, rng = phantom(grid, contrasts, height), np.random.default_rng(0)
    kspace = acquire(images, coil_maps(coils, grid), 0.01, rng)
    return Measurement(kspace, np.ones(images.shape, np.uint16)), None


def test_gains_bound_the_exact_information_gain_by_its_trace(rng):
    grid, lines = (12, 8), GridCandidates((12,))
    chosen = np.isin(np.arange(12), [2, 5, 6, 7])[None]
    unit = Trial(*full(grid, coils=1), lines).undersampled(chosen)
    pool = MaskedFourier(np.ones(grid, np.uint16), unit.kspace)
    example = Prospective(unit, None, lines, [pool], rng)
    example.draws.count = 150
    gains = example.gains(chosen)[0]

    def as_real(rows):
        rows = rows.reshape(len(rows), -1)
        return np.hstack([rows.real, rows.imag]).astype(float)

    basis = np.vstack([np.eye(96), 1j * np.eye(96)]).astype(np.complex64).reshape(-1, 1, *grid)
    groups, beta = lines.groups(pool), example.pool.noise_precision[0]
    samples = pool.forward(basis)[:, 0]
    measured = as_real(samples[:, chosen[0, groups]])
    covariance = np.linalg.inv(beta * measured @ measured.T + as_real(example.prior.normal(basis)))
    for line in np.flatnonzero(~chosen):
        rows = as_real(samples[:, groups == line])
        signal = beta * rows.T @ covariance @ rows
        assert gains[line] == pytest.approx(8 * np.log1p(np.trace(signal) / 16), rel=0.1)
        assert np.linalg.slogdet(np.eye(16) + signal)[1] / 2 <= 1.1 * gains[line]


@pytest.mark.parametrize(
    ("plane", "contrasts", "acceleration"), [((96,), 1, 4), ((96,), 2, 4), ((96, 64), 1, 6)]
)
@pytest.mark.slow
def test_a_design_beats_the_usual_masks_on_another_slice(plane, contrasts, acceleration):
    candidates = GridCandidates(plane)
    design = design_mask([full((96, 64), contrasts)], candidates, acceleration)
    trial, chosen = Trial(*full((96, 64), contrasts, height=0.2), candidates), design.chosen()
    assert (chosen.sum(1) == candidates.count / acceleration).all()
    assert len(np.unique(chosen, axis=0)) == contrasts
    usual = [usual_mask(p, plane, chosen.sum(1), design.centre) for p in USUAL_PATTERNS.values()]
    assert trial.error_percent(chosen) < min(map(trial.error_percent, usual))


def test_next_fills_a_gap_in_both_halves_of_k_space():
    distance = abs(np.arange(64) - 32)
    gap = (distance > 6) & (distance < 15)
    chosen = (~gap & ((distance < 7) | (distance % 2 == 0)))[None]
    unit = Trial(*full(), LINES).undersampled(chosen)
    first, second = design_next([(unit, None)], LINES, 2).order
    assert gap[[first.candidate, second.candidate]].all()
    assert first.gain > second.gain > 0


def test_padding_is_never_chosen():
    unit = Trial(*full((32, 32)), GridCandidates((32,))).undersampled(np.arange(32)[None] >= 8)
    assert not design_mask([(unit, None)], GridCandidates((32,)), 1.5).chosen()[0, :8].any()


def test_planes_are_cuts_through_the_bright_part_of_a_volume():
    volume, _ = full((6, 8, 15), coils=2)
    hybrid = np.moveaxis(to_image(volume.kspace, [-1]), -1, 0)
    places = [
        next(x for x, cut in enumerate(hybrid) if np.allclose(cut, plane.kspace, atol=1e-5))
        for plane in planes(volume, 3)
    ]
    assert 1 < places[0] < places[1] < places[2] < 13
