import numpy as np
import pytest

from mrisbl.mri.design import greedy
from mrisbl.mri.design.candidates import GridCandidates
from mrisbl.mri.sampling import MaskedFourier


def fixed_gains(gains, count, candidates, available=None):
    gains = np.atleast_2d(gains).astype(float)
    available = np.ones(gains.shape, bool) if available is None else available
    return greedy.choose(
        lambda chosen: gains, candidates, ~np.ones_like(available), available, count
    )


def test_the_best_available_come_first():
    order = fixed_gains([1, 9, 3, 7, 5], 3, GridCandidates((5,)), np.array([[1, 1, 1, 0, 1]], bool))
    assert [(c.candidate, c.gain) for c in order] == [(1, 9), (4, 5), (2, 3)]


def test_one_round_takes_no_neighbours_and_no_mirror_images(monkeypatch):
    monkeypatch.setattr(greedy, "ROUNDS", 1)
    gains = np.zeros(100)
    gains[[80, 81, 20, 40]] = 4, 3, 2, 1
    assert [c.candidate for c in fixed_gains(gains, 2, GridCandidates((100,)))] == [80, 40]


def test_contrasts_differ_while_they_can_and_all_get_their_count():
    order = fixed_gains([[4, 3, 2, 1]] * 2, 4, GridCandidates((4,)))
    assert order[0].candidate != order[1].candidate
    assert greedy.as_chosen(order, 2, GridCandidates((4,))).all()
    assert len(order) == 8


@pytest.mark.parametrize("plane", [(5,), (5, 6)])
def test_groups_name_the_candidate_of_each_sample(plane, rng):
    candidates, counts = GridCandidates(plane), rng.integers(0, 2, (5, 6))
    sampling = MaskedFourier(counts, np.zeros(0, np.complex64))
    numbers = np.broadcast_to(np.arange(candidates.count).reshape(5, -1), (5, 6))
    assert np.array_equal(candidates.groups(sampling), sampling.measured(numbers.astype(complex)))


def test_new_lines_have_the_partial_echo_of_the_old():
    counts = np.array([[[0, 2, 2], [0, 0, 0]]], np.uint16)
    assert GridCandidates((2,)).completed(counts).tolist() == [[[0, 2, 2], [0, 1, 1]]]
