"""Score, add the best, and repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrisbl.mri.design.candidates import Candidates

# With more candidates to add than this, each round adds several that are unlike each other.
ROUNDS = 32


@dataclass(frozen=True)
class Choice:
    contrast: int
    candidate: int
    gain: float | None  # in nats, when it was chosen; None if it was not chosen by its gain


def choose(
    gains: Callable[[np.ndarray], np.ndarray],
    candidates: Candidates,
    measured: np.ndarray,
    available: np.ndarray,
    count: int,
    progress: Callable[[float], None] = lambda fraction: None,
) -> list[Choice]:
    """Add `count` candidates to each contrast, which must have so many left.

    `measured`, `available`, and the argument and result of `gains` are (contrast, candidate).
    """
    chosen, wanted = measured.copy(), np.full(len(measured), count)
    order: list[Choice] = []
    while wanted.any():
        quotas = np.minimum(wanted, math.ceil(count / ROUNDS))
        for choice in _best(gains(chosen), available & ~chosen, quotas, candidates):
            chosen[choice.contrast, choice.candidate] = True
            wanted[choice.contrast] -= 1
            order.append(choice)
        progress(len(order) / (count * len(chosen)))
    return order


def as_chosen(order: list[Choice], n_contrasts: int, candidates: Candidates) -> np.ndarray:
    chosen = np.zeros((n_contrasts, candidates.count), bool)
    chosen[[c.contrast for c in order], [c.candidate for c in order]] = True
    return chosen


def _best(
    gains: np.ndarray, free: np.ndarray, quotas: np.ndarray, candidates: Candidates
) -> list[Choice]:
    """A choice makes the gains of similar candidates stale, so those wait for the next round."""
    choices = []
    for place in np.argsort(-gains, axis=None, kind="stable"):
        contrast, candidate = divmod(int(place), candidates.count)
        if quotas[contrast] and free[contrast, candidate]:
            choices.append(Choice(contrast, candidate, float(gains[contrast, candidate])))
            free[contrast, candidates.similar(candidate)] = False
            free[:, candidate] = False
            quotas[contrast] -= 1
            if not quotas.any():
                break
    return choices
