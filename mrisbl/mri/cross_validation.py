"""Test the posterior on samples that it has not seen, and widen it if it was too sure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mrisbl.inference.engine import Fit, iterate
from mrisbl.linalg.arrays import namespace, squared_magnitude, to_host
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model
from mrisbl.mri.sampling import Sampling

EVERY = 12  # one readout in so many is held out, evenly from the centre outwards
SPARED_RADIUS = 12  # readouts that stay within this many samples of the centre are kept
FEWEST_SAMPLES = 200
EARLY = 2.0  # the check comes when the mean moves by this multiple of the tolerance
NEIGHBOURS = 31  # samples over which one draw's energy is averaged
MOST_WIDENING = 1e4


@dataclass(frozen=True)
class CrossValidation:
    ratio: float | None = None  # squared misses over their predicted variance
    widening: float = 1.0  # of the prior's share of the variance


def cross_validated_fit(
    likelihood: CoilLikelihood,
    build: Callable[[CoilLikelihood], Model],
    rng: np.random.Generator,
    callback: Callable[[Fit], None],
) -> tuple[Model, Fit, CrossValidation]:
    """Iterate without some readouts, predict them, then take them in and finish."""
    held = [_held_out(sampling, rng) for sampling in likelihood.operator.samplings]
    if sum(map(np.count_nonzero, held)) * likelihood.data.shape[1] < FEWEST_SAMPLES:
        model = build(likelihood)
        return model, model.fit(callback), CrossValidation()
    model = build(likelihood.only([~chosen for chosen in held]))
    schedule = model.schedule
    early = replace(schedule, spread_tolerance=EARLY * schedule.spread_tolerance)
    first = replace(model, schedule=early).fit(callback)

    whole = likelihood.with_noise_of(cast(CoilLikelihood, first.posterior.likelihood))
    validation = _validated(whole, held, first)
    prior = first.posterior.prior.refit(first.mean, first.spread)
    posterior = replace(first.posterior, likelihood=whole, prior=prior)
    earlier, start = first.changes, first.mean + schedule.momentum * first.step
    rest = replace(schedule, iterations=max(schedule.iterations - len(earlier), 1))
    del first  # its prior is large

    def report(fit: Fit) -> None:
        callback(replace(fit, changes=earlier + fit.changes))

    fit = iterate(posterior, model.estimator, rest, start, report)
    return model, replace(fit, changes=earlier + fit.changes), validation


def _held_out(sampling: Sampling, rng: np.random.Generator) -> np.ndarray:
    readouts = sampling.readouts()
    if readouts.max() + 1 < EVERY:  # each of so few is too large a share to go without
        return np.zeros(len(readouts), bool)
    nearest = np.full(readouts.max() + 1, np.inf)
    np.minimum.at(nearest, readouts, np.linalg.norm(sampling.frequencies, axis=0))
    outwards = np.argsort(nearest, kind="stable")
    # Every spoke and spiral crosses the centre, so there none can be spared.
    if nearest.max() > SPARED_RADIUS:
        outwards = outwards[nearest[outwards] > SPARED_RADIUS]
    return np.isin(readouts, outwards[rng.integers(EVERY) % len(outwards) :: EVERY])


def _validated(whole: CoilLikelihood, held: list[np.ndarray], fit: Fit) -> CrossValidation:
    """Each sample counts in units of its predicted variance, so the brightest do not decide."""
    encoding, xp = whole.operator, namespace(whole.data)
    energies = [
        to_host(xp.mean(squared_magnitude(samples), axis=1))
        for samples in (
            whole.data - encoding.forward(fit.mean),
            encoding.forward(fit.spread.vectors[0, ...]),
        )
    ]
    sums = np.zeros(3)
    for contrast, chosen in enumerate(held):
        if not chosen.any():
            continue
        miss, spread = (energy[contrast, : len(chosen)][chosen] for energy in energies)
        noise = np.full_like(miss, float(whole.noise_variance[contrast]))  # as they are weighted
        window = np.ones(min(NEIGHBOURS, len(miss)))
        local = np.convolve(spread, window / len(window), "same")
        sums += np.array([miss, spread, noise]) @ (1 / (local + noise))
    missed, spread_sum, noise_sum = sums.tolist()
    # It never narrows: held-out samples lie beside measured ones, and are the easiest to predict.
    widening = float(np.clip((missed - noise_sum) / spread_sum, 1, MOST_WIDENING))
    return CrossValidation(missed / (spread_sum + noise_sum), widening)
