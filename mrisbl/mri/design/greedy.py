"""Greedy designs: a whole mask from fully sampled slices, or the next lines of a scan."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.linalg.arrays import central
from mrisbl.linalg.devices import Device, device_array
from mrisbl.mri.calibration import Noise
from mrisbl.mri.design.candidates import GridCandidates, ShotCandidates
from mrisbl.mri.design.posteriors import Example, Prospective, Retrospective
from mrisbl.scan import Measurement, Progress

USUAL_CENTRE = 20
LEAST_CENTRE = 8  # calibration (ACS) lines from which coil maps can be estimated

Slice = tuple[Measurement, Noise | None]
Map = Callable[[Callable, Sequence], Iterable]  # `map`, or one that works in parallel
# With more candidates to add than this, each round adds several that are unlike each other.
ROUNDS = 32


@dataclass(frozen=True)
class Choice:
    contrast: int
    candidate: int
    gain: float | None  # in nats, when it was chosen; None if it was not chosen by its gain


@dataclass(frozen=True)
class Design:
    candidates: GridCandidates
    measured: np.ndarray  # (contrast, candidate), before the design
    order: list[Choice]
    centre: int = 0  # width of the block that the order starts with

    def chosen(self, count: int | None = None) -> np.ndarray:
        """(contrast, candidate), once each contrast has the first `count` of its choices."""
        n_contrasts = len(self.measured)
        each = [[c for c in self.order if c.contrast == k][:count] for k in range(n_contrasts)]
        first = [choice for choices in each for choice in choices]
        return self.measured | as_chosen(first, n_contrasts, self.candidates)


def design_mask(
    slices: Sequence[Slice],
    candidates: GridCandidates,
    acceleration: float,
    centre: int | None = None,
    seed: int = 0,
    progress: Progress = lambda fraction: None,
    each: Map = map,
    device: Device = "cpu",
) -> Design:
    """`acceleration` counts all candidates over those chosen, the `centre` included."""
    available = np.all([candidates.covered(unit.taken) for unit, _ in slices], axis=0)
    most = int(available.sum(1).min())
    if not (acceleration >= 1 and 1 <= (count := round(candidates.count / acceleration)) <= most):
        raise UsageError(
            f"with {most} of {candidates.count} {candidates.noun} measured, the acceleration is "
            f"{np.ceil(100 * candidates.count / max(most, 1)) / 100:g} to {candidates.count}, "
            f"not {acceleration:g}"
        )
    if isinstance(candidates, ShotCandidates):  # all cross the centre
        block, centre = candidates.spread_evenly(-(-count // 4), available.all(0)), 0
    else:
        block, centre = _first_block(slices, candidates, available, count, centre)
    first = [Choice(k, int(number), None) for number in block for k in range(len(available))]

    def retrospective(number: int) -> Example:
        return Retrospective(
            *slices[number], candidates, np.random.default_rng([seed, number]), device
        )

    gains = _mean_gains(each(retrospective, range(len(slices))), each)
    start = as_chosen(first, len(available), candidates)
    added = choose(gains, candidates, start, available, count - len(block), progress)
    return Design(candidates, np.zeros_like(start), first + added, centre)


def design_next(
    slices: Sequence[Slice],
    candidates: GridCandidates,
    count: int,
    seed: int = 0,
    progress: Progress = lambda fraction: None,
    each: Map = map,
    device: Device = "cpu",
) -> Design:
    """The `count` candidates that each contrast of undersampled slices should measure next."""
    measured, *others = (candidates.covered(unit.taken) for unit, _ in slices)
    if any((other != measured).any() for other in others):
        raise DataError("the slices were sampled differently; choose one with --slices")
    if count > (left := int((~measured).sum(1).min())):
        advice = "lower --next" if left else "undersample it with --mask, or use --acceleration"
        raise UsageError(f"{left} {candidates.noun} are left to measure, not {count}; {advice}")

    def prospective(number: int) -> Example:
        unit, noise = slices[number]
        samplings = candidates.samplings(unit, device_array(device))
        rng = np.random.default_rng([seed, number])
        return Prospective(unit, noise, candidates, samplings, rng, device)

    gains = _mean_gains(each(prospective, range(len(slices))), each)
    order = choose(gains, candidates, measured, ~measured, count, progress)
    return Design(candidates, measured, order)


def _first_block(
    slices: Sequence[Slice],
    candidates: GridCandidates,
    available: np.ndarray,
    count: int,
    centre: int | None,
) -> tuple[np.ndarray, int]:
    """The calibration region's candidates, and its width."""
    least = LEAST_CENTRE if any(_needs_centre(unit) for unit, _ in slices) else 1
    if centre is None:
        centre = max(min(USUAL_CENTRE, int((count / 2) ** (1 / len(candidates.plane)))), least)
    if centre < least:
        raise UsageError(
            f"coil maps need an ACS region {least} wide; raise --calibration or give --maps"
        )
    block = _centre_out(candidates.plane, centre)
    if len(block) > count:
        raise UsageError(
            f"that acceleration leaves {count} {candidates.noun}, but the calibration "
            f"region alone takes {len(block)}; lower --acceleration or --calibration"
        )
    if not available[:, block].all():
        raise DataError(f"the central {centre} {candidates.noun} were not all measured")
    return block, centre


def _mean_gains(examples: Iterable[Example], each: Map) -> Callable[[np.ndarray], np.ndarray]:
    kept = list(examples)
    return lambda chosen: np.mean(list(each(lambda e: e.gains(chosen), kept)), axis=0)


def _needs_centre(unit: Measurement) -> bool:
    return unit.kspace.shape[1] > 1 and unit.maps is None and unit.calibration is None


def _centre_out(plane: tuple[int, ...], width: int) -> np.ndarray:
    """The candidates of the central block, nearest first."""
    block = np.zeros(plane, bool)
    block[central(plane, tuple(min(width, n) for n in plane))] = True
    distances = np.linalg.norm(np.argwhere(block) - np.array(plane) // 2, axis=1)
    return np.flatnonzero(block)[np.argsort(distances, kind="stable")]


def choose(
    gains: Callable[[np.ndarray], np.ndarray],
    candidates: GridCandidates,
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


def as_chosen(order: list[Choice], n_contrasts: int, candidates: GridCandidates) -> np.ndarray:
    chosen = np.zeros((n_contrasts, candidates.count), bool)
    chosen[[c.contrast for c in order], [c.candidate for c in order]] = True
    return chosen


def _best(
    gains: np.ndarray, free: np.ndarray, quotas: np.ndarray, candidates: GridCandidates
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
