"""Standard sampling patterns, each with exactly the number of samples asked for."""

import math

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import central
from mrisbl.simulate.phantom import axis_positions

PATTERNS = ("regular", "lines", "low-pass", "poisson")
USUAL_CALIBRATION = 24


def make_mask(
    pattern: str,
    shape: tuple[int, ...],
    acceleration: float,
    *,
    calibration: int | None,
    rng: np.random.Generator,
    partial_fourier: float = 1.0,
    shift: int = 0,
) -> np.ndarray:
    """A sampling mask, with the centre of k-space at `size // 2`.

    Args:
        pattern: "regular", "lines" (random) or "low-pass", which vary along the phase-encoding
            axes; or "poisson", a variable-density Poisson disc over the first two axes.
        shape: (y, x) or (z, y, x), where x is the readout.
        acceleration: All samples over those measured, met to the nearest line or point. It counts
            the calibration region and partial Fourier.
        calibration: Width of the fully sampled calibration (ACS) region, in samples. None gives
            24, or less to leave half the samples for the rest.
        rng: Draws the random patterns.
        partial_fourier: The fraction of y, above 0.5, that may be sampled. Its start is left out.
        shift: Lines by which a regular pattern moves along y, so that contrasts can interleave.

    Returns:
        A boolean array of `shape`.

    Raises:
        ValueError: If the acceleration cannot be met. The message names one that can.
    """
    if pattern not in PATTERNS:
        raise UsageError(f"there is no pattern {pattern!r}; choose from {', '.join(PATTERNS)}")
    plane = shape[:2] if pattern == "poisson" else shape[:-1]
    centre = np.zeros(plane, bool)
    if calibration is None:
        half = centre.size / max(1, acceleration) / 2
        calibration = min(USUAL_CALIBRATION, max(int(half ** (1 / len(plane))), 1))
    centre[central(plane, tuple(min(calibration, n) for n in plane))] = True
    allowed = _partial_fourier(plane, len(shape) - 2, partial_fourier)
    centre &= allowed
    count = _count(acceleration, centre, allowed) - int(centre.sum())
    free = allowed & ~centre
    if count in (0, free.sum()):
        chosen = np.flatnonzero(free)[:count]
    elif pattern == "regular":
        chosen = _regular(free, count, shift)
    elif pattern == "poisson":
        from mrisbl.simulate.poisson import poisson_disc  # imports numba, which is slow

        chosen = poisson_disc(free, 1 + 2 * _radius(plane), count, rng)
    else:
        radius = _radius(plane)[free]
        rank = radius
        if pattern == "lines":  # a weighted draw without replacement
            rank = rng.exponential(size=radius.size) * (1 + (radius / 0.25) ** 2)
        chosen = np.flatnonzero(free)[np.argsort(rank, kind="stable")[:count]]
    centre.flat[chosen] = True
    return np.broadcast_to(centre.reshape(plane + (1,) * (len(shape) - len(plane))), shape).copy()


def _partial_fourier(plane: tuple[int, ...], y_axis: int, fraction: float) -> np.ndarray:
    if not 0.5 < fraction <= 1:
        raise UsageError(f"a partial Fourier fraction is above 0.5 and at most 1, not {fraction:g}")
    allowed = np.ones(plane, bool)
    lines = np.moveaxis(allowed, y_axis, 0)
    lines[: len(lines) - math.ceil(fraction * len(lines))] = False
    return allowed


def _count(acceleration: float, centre: np.ndarray, allowed: np.ndarray) -> int:
    """How many lines or points give the acceleration."""
    total = centre.size
    unit = "lines" if centre.ndim == 1 else "points"
    if not 1 <= acceleration <= total:
        raise UsageError(
            f"with {total} {unit} the acceleration is 1 to {total}, not {acceleration:g}"
        )
    count = round(total / acceleration)
    if count < centre.sum():
        raise UsageError(
            f"acceleration {acceleration:g} leaves {count} of {total} {unit}, but the calibration "
            f"region alone takes {centre.sum()}; make it smaller, or ask for an acceleration of at "
            f"most {math.floor(100 * total / centre.sum()) / 100:g}"
        )
    if count > allowed.sum():
        raise UsageError(
            f"partial Fourier leaves only {allowed.sum()} of {total} {unit}; ask for an "
            f"acceleration of at least {math.ceil(100 * total / allowed.sum()) / 100:g}"
        )
    return count


def _radius(plane: tuple[int, ...]) -> np.ndarray:
    """Distance from the centre of k-space; 1 at the end of each axis."""
    return np.sqrt(sum(axis**2 for axis in np.ix_(*axis_positions(plane))))


def _regular(free: np.ndarray, count: int, shift: int) -> np.ndarray:
    """Evenly spread positions: gaps differ by at most one, and rows are sheared as in CAIPI."""
    if free.ndim == 1:
        candidates = np.flatnonzero(free)
        start = (len(free) // 2 + shift) % (len(candidates) // count)
        return candidates[start + np.arange(count) * len(candidates) // count]
    step = free.sum() / count
    z, y = np.nonzero(free)
    # Points whose place along y, shifted row by row, is nearest above a multiple of the step.
    offset = (y - shift - free.shape[1] // 2 + (z - free.shape[0] // 2) * round(step**0.5)) % step
    return np.flatnonzero(free)[np.argsort(offset, kind="stable")[:count]]
