"""Variable-density Poisson-disc sampling on a grid."""

import numpy as np

from mrisbl.linalg.cpu.cache import compiled

BISECTIONS = 14


def poisson_disc(
    free: np.ndarray, spacing: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Flat indices of `count` free points, kept apart in proportion to the local `spacing`."""
    order = rng.permutation(np.flatnonzero(free))
    # Distances on a grid take few values. Jitter keeps the density from falling in steps.
    spacing = spacing * rng.uniform(0.85, 1.15, spacing.shape)
    low, high = 0.0, 2 * (len(order) / count) ** 0.5
    enough = order
    for _ in range(BISECTIONS):
        scale = (low + high) / 2
        points = order[_throw_darts(order, scale * spacing)]
        if len(points) >= count:
            low, enough = scale, points
        else:
            high = scale
    return enough[:count]


@compiled()
def _throw_darts(order: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Accept each point in turn unless it lies in the disc of an earlier one."""
    height, width = radii.shape
    covered = np.zeros((height, width), np.bool_)
    accepted = np.zeros(len(order), np.bool_)
    for dart, point in enumerate(order):
        row, column = point // width, point % width
        if covered[row, column]:
            continue
        accepted[dart] = True
        radius = radii[row, column]
        reach = int(radius)
        for i in range(max(row - reach, 0), min(row + reach + 1, height)):
            for j in range(max(column - reach, 0), min(column + reach + 1, width)):
                if (i - row) ** 2 + (j - column) ** 2 < radius**2:
                    covered[i, j] = True
    return accepted
