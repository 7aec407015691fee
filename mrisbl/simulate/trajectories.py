"""Radial and spiral trajectories, (shot, sample, axis) in cycles per pixel, and their samples."""

import math

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import standard_normal
from mrisbl.mri.nonuniform import NonuniformFourier

OVERSAMPLING = 2  # along each readout
GOLDEN_MEANS = (0.465571231876768, 0.682327803828019)  # spread spokes over a sphere
DENSE_RADIUS = 12  # cycles for each field of view, within which a spiral leaves no gaps
SPIRAL_SHOTS = 16


def make_trajectory(
    kind: str, grid: tuple[int, ...], acceleration: float, shots: int | None = None, turn: float = 0
) -> np.ndarray:
    """`acceleration` is how far the edge of k-space falls short of Nyquist's rate.

    `shots` overrides it for spokes. `turn` rotates by that share of the angle between shots.
    """
    size = max(grid)
    if kind == "radial":
        nyquist = np.pi / 2 * size ** (len(grid) - 1)
        return radial(size, shots or math.ceil(nyquist / acceleration), len(grid), turn)
    if kind != "spiral":
        raise UsageError(f"there is no trajectory {kind!r}; choose radial or spiral")
    plane = spiral(max(grid[-2:]), shots or SPIRAL_SHOTS, acceleration, turn)
    if len(grid) == 2:
        return plane
    heights = (np.arange(grid[0]) - grid[0] // 2) / grid[0]
    return np.concatenate([np.insert(plane, 0, height, axis=-1) for height in heights])


def radial(size: int, shots: int, ndim: int = 2, turn: float = 0) -> np.ndarray:
    """Spokes through the centre: evenly spaced in a plane, by the golden means in a volume."""
    numbers = np.arange(shots) + turn
    if ndim == 2:
        angles = np.pi * numbers / shots
        directions = [np.sin(angles), np.cos(angles)]
    else:
        heights, angles = numbers * GOLDEN_MEANS[0] % 1, 2 * np.pi * numbers * GOLDEN_MEANS[1]
        across = np.sqrt(1 - heights**2)
        directions = [heights, across * np.sin(angles), across * np.cos(angles)]
    radii = (np.arange(OVERSAMPLING * size) + 0.5) / (OVERSAMPLING * size) - 0.5
    return np.stack(directions, -1)[:, None] * radii[:, None]


def spiral(size: int, shots: int, acceleration: float, turn: float = 0) -> np.ndarray:
    """Interleaves from the centre outwards, whose gaps grow steadily beyond a dense core."""
    radii = np.linspace(0, size / 2, 64 * size)
    gaps = np.interp(radii, (DENSE_RADIUS, max(size / 2, DENSE_RADIUS + 1)), (1, acceleration))
    angles = 2 * np.pi * np.cumsum(radii[1] / (gaps * shots))
    lengths = np.cumsum(abs(np.diff(radii * np.exp(1j * angles), prepend=0)))
    along = np.arange(0, lengths[-1], 1 / OVERSAMPLING)
    offsets = 2 * np.pi * (np.arange(shots)[:, None] + turn) / shots
    turned = np.exp(1j * (np.interp(along, lengths, angles) + offsets))
    path = np.interp(along, lengths, radii) / size * turned
    return np.stack([path.imag, path.real], -1)


def acquire_along(
    trajectory: np.ndarray, coil_images: np.ndarray, noise_std: float, rng: np.random.Generator
) -> np.ndarray:
    """(coil, shot, sample) from (coil, *grid). `noise_std` is that of a complex sample."""
    images = coil_images.astype(np.complex64, copy=False)
    points = trajectory.reshape(-1, trajectory.shape[-1])
    samples = NonuniformFourier(points, np.zeros(len(points)), images.shape[1:], images).forward(
        images
    )
    samples += noise_std / 2**0.5 * standard_normal(rng, samples.shape, samples)
    return samples.reshape(len(images), *trajectory.shape[:-1])


def contrast_trajectories(
    kind: str,
    grid: tuple[int, ...],
    n_contrasts: int,
    acceleration: float,
    shots: int | None = None,
) -> np.ndarray:
    """(contrast, shot, sample, axis). Each contrast's shots lie between those of the others."""
    turns = np.arange(n_contrasts) / n_contrasts
    return np.stack([make_trajectory(kind, grid, acceleration, shots, turn) for turn in turns])
