"""A brain-like phantom with any number of contrasts, on any 2-D or 3-D grid.

Coordinates run from -1 to 1 across the field of view, whatever the matrix. The face is at low y.
"""

from collections.abc import Iterator, Sequence

import numpy as np

# Proton density, then T1 and T2 in milliseconds.
TISSUES = {
    "muscle": (0.7, 1100, 45),
    "fat": (0.8, 380, 70),
    "bone": (0.1, 600, 30),
    "fluid": (1.0, 4000, 900),
    "grey": (0.84, 1400, 105),
    "nucleus": (0.8, 1150, 85),
    "white": (0.68, 750, 72),
    "lesion": (0.92, 1700, 210),
}
# Repetition, echo and inversion time in milliseconds: T1-, T2- and density-weighted, and FLAIR.
SEQUENCES = ((500, 8, 0), (5000, 100, 0), (4000, 10, 0), (9000, 110, 2350))
ECHO_SPACING = 12
HEAD_RADII = (0.9, 0.91, 0.75)  # z, y, x
BRAIN = 0.86  # of the head's radius
CORTEX = 0.027
N_SULCI = 22
# Tissue, centre (y, x), radii (z, y, x), turn in radians and bend; mirrored about the midline.
PAIRED_PARTS = (
    ("nucleus", (-0.21, 0.135), (0.3, 0.09, 0.05), 0.3, 0.0),
    ("nucleus", (-0.05, 0.27), (0.25, 0.16, 0.055), -0.15, -2.0),
    ("grey", (0.09, 0.105), (0.25, 0.125, 0.08), -0.3, 0.0),
    ("fluid", (-0.22, 0.055), (0.42, 0.16, 0.035), 0.35, 3.0),
    ("fluid", (0.32, 0.17), (0.42, 0.15, 0.04), -0.5, -2.0),
)
# Tissue, centre (y, x) and radius. They lie on one side only, which shows any flip.
SPOTS = (
    ("lesion", (-0.4, -0.24), 0.05),
    ("lesion", (0.2, 0.34), 0.024),
    ("lesion", (0.4, -0.3), 0.015),
    ("fluid", (0.08, -0.36), 0.009),
    ("fluid", (0.14, -0.33), 0.007),
)


def phantom(shape: tuple[int, ...], n_contrasts: int = 1, height: float = 0.0) -> np.ndarray:
    """A head whose contrasts follow the spin-echo signal equation, each with a smooth phase.

    Args:
        shape: (y, x) or (z, y, x), in pixels.
        n_contrasts: T1-, T2- and density-weighted, and FLAIR; then the same at later echoes.
        height: Of a 2-D image within the 3-D head, from -1 to 1.

    Returns:
        (contrast, *shape) complex64. The brightest tissue of each contrast is near 1.
    """
    axes = axis_positions(shape)
    if len(shape) == 2:
        axes.insert(0, np.array([height], np.float32))
    signals = [_signals(contrast) for contrast in range(n_contrasts)]
    images = np.zeros((n_contrasts, *map(len, axes)), np.float32)
    for tissue, fraction in tissue_layers(axes):
        for image, signal in zip(images, signals, strict=True):
            image += fraction * (signal[tissue] - image)
    images *= 1 + 0.025 * smooth_field(axes, 5, seed=7) + 0.025 * smooth_field(axes, 40, seed=8)
    result = np.empty(images.shape, np.complex64)
    for contrast, image in enumerate(images):
        phase = 0.5 * smooth_field(axes, 1, seed=9) + 0.2 * smooth_field(axes, 2, 10 + contrast)
        result[contrast] = image * (np.cos(phase) + 1j * np.sin(phase))
    return result.reshape(n_contrasts, *shape)


def axis_positions(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Positions along each axis, from -1 to 1, with 0 at `size // 2`."""
    return [(np.arange(n, dtype=np.float32) - n // 2) * 2 / n for n in shape]


def _signals(contrast: int) -> dict[str, float]:
    """Spin-echo signal of each tissue. Past the fourth, contrasts repeat at later echoes."""
    repeat, sequence = divmod(contrast, len(SEQUENCES))
    repetition, echo, inversion = SEQUENCES[sequence]
    density, t1, t2 = np.array(list(TISSUES.values())).T
    recovered = 1 - np.exp(-repetition / t1)
    if inversion:
        recovered = abs(2 - 2 * np.exp(-inversion / t1) - recovered)
    signal = density * recovered * np.exp(-(echo + ECHO_SPACING * repeat) / t2)
    return dict(zip(TISSUES, (signal / signal.max()).tolist(), strict=True))


def smooth_field(axes: Sequence[np.ndarray], waves: int, seed: int) -> np.ndarray:
    """A fixed random function of position, of about unit variance and `waves` cycles across."""
    rng = np.random.default_rng(seed)
    field = rng.standard_normal((2 * waves,) * len(axes), np.float32)
    for axis in axes:
        frequencies = np.pi / 2 * np.arange(1, 2 * waves + 1)[:, None]
        basis = np.cos(frequencies * axis + rng.uniform(0, 2 * np.pi, (2 * waves, 1)))
        field = np.tensordot(field, (basis / np.sqrt(waves)).astype(np.float32), (0, 0))
    return field


def tissue_layers(axes: Sequence[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each tissue with the fraction of each voxel in which it covers the earlier ones."""
    pixel = max(2 / len(axis) for axis in axes[1:])
    for tissue, depth in _depths(axes):
        yield tissue, np.clip(depth / pixel + 0.5, 0, 1)


def _depths(axes: Sequence[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Each part as a distance from its surface, positive inside."""
    z, y, x = np.ix_(*axes)
    x = x + 0.03 * y + 0.004 * smooth_field(axes, 3, seed=1)
    y = y + 0.004 * smooth_field(axes, 3, seed=2)
    narrowed = x * (1 - 0.07 * y)
    radius = np.sqrt(sum((c / r) ** 2 for c, r in zip((z, y, narrowed), HEAD_RADII, strict=True)))
    yield "muscle", 1 - radius
    yield "fat", 0.985 - radius
    yield "bone", 0.945 + 0.005 * smooth_field(axes, 8, seed=3) - radius
    yield "fluid", BRAIN + 0.022 - radius
    below_surface = _below_folded_surface(axes, y, x, BRAIN - radius)
    yield "grey", below_surface
    yield "white", below_surface - CORTEX
    for tissue, (y0, x0), radii, turn, bend in PAIRED_PARTS:
        along = (y - y0) * float(np.cos(turn)) - (abs(x) - x0) * float(np.sin(turn))
        across = (y - y0) * float(np.sin(turn)) + (abs(x) - x0) * float(np.cos(turn))
        inner = _ellipsoid((z, along, across - bend * along**2), radii)
        yield tissue, np.minimum(inner, BRAIN - 0.1 - radius)
    for tissue, (y0, x0), size in SPOTS:
        yield tissue, _ellipsoid((z, y - y0, x - x0), (3 * size, 1.2 * size, size))


def _below_folded_surface(
    axes: Sequence[np.ndarray], y: np.ndarray, x: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """Distance to the nearest of the brain's outline, its winding sulci and the midline."""
    winding = 0.022 * smooth_field(axes, 10, seed=4) + 0.04 * smooth_field(axes, 3, seed=5)
    angle = np.arctan2(x, y) + winding * (1 + 6 * np.maximum(depth, 0))
    to_sulcus = np.hypot(y, x) * abs(np.sin(angle * N_SULCI / 2)) * 2 / N_SULCI
    reach = 0.16 + 0.045 * smooth_field(axes, 6, seed=6)
    to_sulcus = np.hypot(to_sulcus, np.maximum(depth - reach, 0))
    to_midline = np.hypot(x + 0.2 * winding, np.maximum(0.42 - abs(y), 0))
    to_fold = np.minimum(to_sulcus, to_midline) - 0.004
    rounding = np.maximum(0.04 - abs(to_fold - depth), 0) ** 2 / 0.16
    return np.minimum(to_fold, depth) - rounding


def _ellipsoid(offsets: Sequence[np.ndarray], radii: Sequence[float]) -> np.ndarray:
    squares = sum((offset / r) ** 2 for offset, r in zip(offsets, radii, strict=True))
    return (1 - np.sqrt(squares)) * min(radii)
