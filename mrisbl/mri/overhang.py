"""How far the object reaches beyond the field of view, judged by the centre of k-space.

Samples of an object that fills a box are correlated as the sinc of their distance. Each box is
scored by the marginal likelihood of that model, so a wider one wins only if the data need it.
"""

import math

import numpy as np

from mrisbl.mri.nonuniform import on_grid

WIDTHS = 1.1 ** np.arange(9)  # in fields of view
# So few frequencies blur the object's rim away: the likeliest box is this much too small.
RIM = 1.15
RADIUS = 4.0  # cycles for each field of view
FEWEST_SAMPLES, MOST_SAMPLES = 30, 250
NOISE_SHARES = np.logspace(-8, 0, 25)


def needed_widths(frequencies: np.ndarray, samples: np.ndarray) -> list[float]:
    """One of WIDTHS for each axis of (sample, axis) frequencies. `samples` is (coil, sample)."""
    # Along an axis that is sampled on the grid, what overhangs is folded for good.
    whole = on_grid(frequencies.T)
    radii = np.linalg.norm(frequencies * np.where(whole, 2 * RADIUS, 1), axis=1)
    chosen = np.flatnonzero(radii <= RADIUS)
    if len(chosen) < FEWEST_SAMPLES:
        return [1.0] * len(whole)
    chosen = chosen[np.argsort(radii[chosen], kind="stable")]
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), MOST_SAMPLES)).astype(int)]
    distances = frequencies[chosen, None] - frequencies[chosen]
    values = samples[:, chosen].astype(np.complex128)

    widths = np.where(whole, 1, WIDTHS[-1])
    for axis in np.flatnonzero(~whole):
        boxes, best = np.where(whole, 1, widths / RIM), -np.inf
        for width in WIDTHS:
            boxes[axis] = width / RIM
            score = _log_likelihood(np.sinc(distances * boxes).prod(-1), values)
            if score <= best:
                break
            widths[axis], best = width, score
    return widths.tolist()


def _log_likelihood(correlation: np.ndarray, values: np.ndarray) -> float:
    """For each sample, at the likeliest levels of signal and noise."""
    variances, directions = np.linalg.eigh(correlation)
    energies = (abs(values @ directions) ** 2).mean(0)
    totals = (variances.clip(0) + share for share in NOISE_SHARES)
    return max(-math.log(np.mean(energies / total)) - np.log(total).mean() for total in totals)
