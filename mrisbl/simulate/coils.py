"""Sensitivities of a receive array."""

import numpy as np

from mrisbl.simulate.phantom import axis_positions

ARRAY_RADIUS = 1.5
LOOP_RADIUS = 0.5


def coil_maps(n_coils: int, shape: tuple[int, ...]) -> np.ndarray:
    """Smooth sensitivities of loops on a circle around the field of view. One coil is uniform.

    Args:
        n_coils: How many loops. In 3-D they lie alternately above and below the middle plane.
        shape: (y, x) or (z, y, x), in pixels.

    Returns:
        (coil, *shape) complex64, with a root sum of squares of 1 in every pixel.
    """
    maps = np.ones((n_coils, *shape), np.complex64)
    if n_coils == 1:
        return maps
    positions = np.ix_(*axis_positions(shape))
    power = np.zeros(shape, np.float32)
    for coil in range(n_coils):
        # The offset keeps two coils from lying on one axis, where they could not unfold the other.
        angle = 2 * np.pi * coil / n_coils + 0.6
        centre = np.array(
            [0.6 * (-1) ** coil, ARRAY_RADIUS * np.sin(angle), ARRAY_RADIUS * np.cos(angle)],
            np.float32,
        )
        offsets = [p - c for p, c in zip(positions, centre[-len(shape) :], strict=True)]
        squared_distance = sum(offset**2 for offset in offsets)
        magnitude = (LOOP_RADIUS**2 + squared_distance) ** -1.25
        phase = np.arctan2(offsets[-2], offsets[-1]) + 0.6 * np.sqrt(squared_distance)
        maps[coil] = magnitude * (np.cos(phase) + 1j * np.sin(phase))
        power += magnitude**2
    maps /= np.sqrt(power)
    return maps
