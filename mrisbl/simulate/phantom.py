"""A brain-like phantom with any number of contrasts, on any 2-D or 3-D grid."""

import numpy as np

from mrisbl.simulate.anatomy import smooth_field, tissue_layers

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


def phantom(shape: tuple[int, ...], n_contrasts: int = 1, height: float = 0.0) -> np.ndarray:
    """Complex images, (contrast, *shape), whose brightest tissue is near 1.

    A 2-D image is the plane of the 3-D head at `height`, between -1 and 1.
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
