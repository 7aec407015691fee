"""The flaws of real scans, and simulated scans that have them.

Each flaw is a function that takes an array and a size, and returns a new array. The arrays are:

    images: (contrast, *grid), where the grid is (y, x) or (z, y, x).
    maps: (coil, *grid).
    trajectory: (contrast, shot, sample, axis) in cycles per pixel, with the grid's axes.
    kspace: (contrast, coil, *grid) or (contrast, coil, shot, sample). Its last axis is a readout.
        Samples that are zero count as unmeasured, and stay zero.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import spatial_axes, standard_normal
from mrisbl.linalg.fft import to_image
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.trajectories import acquire_along

Target = Literal["images", "maps", "trajectory", "kspace"]
Sizes = Mapping[str, float | None]  # of flaws, by name; None for the usual size

SPOT_WIDTH = 3  # pixels
SAMPLES_PER_SPIKE, FEWEST_SPIKES = 5000, 3
STILL_SHARE = 0.55  # of the lines or shots, which are measured before the object moves
ZIPPER_FREQUENCY = 1 / 8  # cycles per sample


def bright_spot(images: np.ndarray, size: float) -> np.ndarray:
    """Add a small square, `size` times the 99th percentile, a quarter of the way along y."""
    corner = [n // 2 - SPOT_WIDTH // 2 for n in images.shape[1:]]
    corner[-2] //= 2
    spot = tuple(slice(start, start + SPOT_WIDTH) for start in corner)
    marked = images.copy()
    for image in marked:
        image[spot] += size * np.percentile(abs(image), 99) * np.exp(1j * np.angle(image[spot]))
    return marked


def late_echo(images: np.ndarray, size: float) -> np.ndarray:
    """A phase ramp along x, which moves the echo `size` grid steps along kx."""
    return images * np.exp(2j * np.pi * size * _frequencies(images.shape[-1]))


def flipped_maps(maps: np.ndarray, size: float = 1) -> np.ndarray:
    """Mirrored along y. This flaw has no size."""
    return np.flip(maps, -2)


def gradient_delays(trajectory: np.ndarray, size: float) -> np.ndarray:
    """Where the samples lie if the x gradient lags `size` samples, and the others half as long."""
    delays = np.full(trajectory.shape[-1], size / 2)
    delays[-1] = size
    return trajectory - delays * np.gradient(trajectory, axis=-2)


def wrong_angles(trajectory: np.ndarray, size: float) -> np.ndarray:
    """Where the samples lie if each shot turns `size` degrees further from the last than stated."""
    angles = np.deg2rad(size) * np.arange(trajectory.shape[-3])[:, None]
    turned = (trajectory[..., -1] + 1j * trajectory[..., -2]) * np.exp(1j * angles)
    return np.concatenate([trajectory[..., :-2], np.stack([turned.imag, turned.real], -1)], -1)


def spikes(kspace: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Add `size` times the peak of k-space to a few samples, with a random phase in each coil."""
    spiked = kspace.copy()
    for samples in spiked.reshape(*kspace.shape[:2], -1):
        measured = np.flatnonzero(samples.any(0))
        hit = rng.permutation(measured)[: max(len(measured) // SAMPLES_PER_SPIKE, FEWEST_SPIKES)]
        samples[:, hit] += size * abs(samples).max() * _phases(rng, len(samples), len(hit))
    return spiked


def line_phases(kspace: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Give each readout a random phase, with a standard deviation of `size` radians."""
    return kspace * np.exp(1j * size * rng.standard_normal(_one_for_each_readout(kspace)))


def spoke_gains(kspace: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Give each readout a random complex gain g, with E|g − 1|² = `size`²."""
    errors = standard_normal(rng, _one_for_each_readout(kspace), kspace) / 2**0.5
    return kspace * (1 + size * errors)


def two_shots(kspace: np.ndarray, size: float) -> np.ndarray:
    """Give every second line or shot, but not the middle one, a phase of `size` radians."""
    count = kspace.shape[-2]
    return kspace * np.exp(1j * size * ((np.arange(count)[:, None] - count // 2) % 2))


def motion(kspace: np.ndarray, size: float, trajectory: np.ndarray | None = None) -> np.ndarray:
    """The coil images move `size` pixels along y, a little over halfway through the scan."""
    count = kspace.shape[-2]
    ky = _frequencies(count)[:, None] if trajectory is None else trajectory[:, None, ..., -2]
    has_moved = np.arange(count)[:, None] >= STILL_SHARE * count
    return kspace * np.exp(-2j * np.pi * size * ky * has_moved)


def centre_gap(kspace: np.ndarray, size: float) -> np.ndarray:
    """Lose `size` Cartesian lines, from the centre line upwards."""
    centre, kept = kspace.shape[-2] // 2, kspace.copy()
    kept[..., centre : centre + round(size), :] = 0
    return kept


def zipper(kspace: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Radio interference: a tone, `size` times the samples' RMS, at a new phase in each readout."""
    measured = kspace != 0
    amplitude = size * np.sqrt(np.mean(abs(kspace[measured]) ** 2, dtype=float))
    coupling = _phases(rng, kspace.shape[1], *[1] * (kspace.ndim - 2))
    tone = np.exp(2j * np.pi * ZIPPER_FREQUENCY * np.arange(kspace.shape[-1]))
    starts = _phases(rng, *_one_for_each_readout(kspace))
    return kspace + measured * (amplitude * coupling * starts * tone)


def kspace_filter(kspace: np.ndarray, size: float) -> np.ndarray:
    """Weight Cartesian samples and their noise by 1 − size·sin²(πk) on each axis. 1 is Hann's."""
    for k in np.ix_(*map(_frequencies, kspace.shape[2:])):
        kspace = kspace * (1 - size * np.sin(np.pi * k) ** 2)
    return kspace


def coil_images(kspace: np.ndarray, size: float = 1) -> np.ndarray:
    """The coil images, where Cartesian k-space is expected. This flaw has no size."""
    return to_image(kspace, spatial_axes(kspace.ndim - 2))


@dataclass(frozen=True)
class Flaw:
    function: Callable[..., np.ndarray]
    target: Target
    usual_size: float = 1
    limits: tuple[float, float] = (-1000, 1000)
    takes: Literal["rng", "trajectory"] | None = None  # after the size
    only_cartesian: bool = False


FLAWS = {
    "bright-spot": Flaw(bright_spot, "images", 50, (0, 1000)),
    "late-echo": Flaw(late_echo, "images", 16),
    "gradient-delays": Flaw(gradient_delays, "trajectory", 1),
    "wrong-angles": Flaw(wrong_angles, "trajectory", 1),
    "motion": Flaw(motion, "kspace", 2, takes="trajectory"),
    "line-phases": Flaw(line_phases, "kspace", 0.2, takes="rng"),
    "two-shots": Flaw(two_shots, "kspace", 0.5),
    "spoke-gains": Flaw(spoke_gains, "kspace", 0.05, takes="rng"),
    "centre-gap": Flaw(centre_gap, "kspace", 5, (1, 1000), only_cartesian=True),
    "spikes": Flaw(spikes, "kspace", 0.3, takes="rng"),
    "zipper": Flaw(zipper, "kspace", 2, takes="rng"),
    "filter": Flaw(kspace_filter, "kspace", 1, (0, 1), only_cartesian=True),
    "coil-images": Flaw(coil_images, "kspace", limits=(1, 1), only_cartesian=True),
    "flipped-maps": Flaw(flipped_maps, "maps", limits=(1, 1)),
}


def acquire_with_flaws(
    images: np.ndarray,
    maps: np.ndarray,
    noise_std: float,
    rng: np.random.Generator,
    flaws: Sizes,
    *,
    trajectory: np.ndarray | None = None,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Simulate a scan. One seed gives the same noise, whatever the flaws.

    Args:
        images: (contrast, *grid) object, before any flaw.
        maps: (coil, *grid) true sensitivities.
        noise_std: Of a complex sample, in the images' units.
        rng: Draws the noise, and then the random flaws.
        flaws: Sizes by the names in `FLAWS`, such as {"motion": 3, "spikes": None}. None is the
            usual size. They act in the order of `FLAWS`.
        trajectory: The nominal (contrast, shot, sample, axis), in cycles per pixel; None for a
            Cartesian scan.
        mask: Which samples are measured. It broadcasts against the result.

    Returns:
        (contrast, coil, *grid) or (contrast, coil, shot, sample), complex64. The object that it
        shows is `add_flaws("images", images, flaws)`.
    """
    check_flaws(flaws, is_cartesian=trajectory is None)
    images = add_flaws("images", images, flaws)
    if trajectory is None:
        kspace = acquire(images, maps, noise_std, rng)
    else:
        trajectory = add_flaws("trajectory", trajectory, flaws)
        pairs = zip(trajectory, images, strict=True)
        kspace = np.stack([acquire_along(path, x * maps, noise_std, rng) for path, x in pairs])
    if mask is not None:
        kspace *= mask
    return add_flaws("kspace", kspace, flaws, rng=rng, trajectory=trajectory)


def add_flaws(target: Target, array: np.ndarray, flaws: Sizes, **context: object) -> np.ndarray:
    """Apply those of `flaws` that act on such an array. `context` has what they take besides."""
    for name, flaw in FLAWS.items():
        if name in flaws and flaw.target == target:
            size = flaw.usual_size if flaws[name] is None else flaws[name]
            more = [context[flaw.takes]] if flaw.takes else []
            array = flaw.function(array, size, *more).astype(array.dtype)
    return array


def check_flaws(flaws: Sizes, is_cartesian: bool) -> None:
    for name, size in flaws.items():
        if name not in FLAWS:
            raise UsageError(f"there is no flaw {name!r}; choose from {', '.join(FLAWS)}")
        flaw = FLAWS[name]
        low, high = flaw.limits
        if size is not None and not low <= size <= high:
            allowed = "no size" if low == high else f"a size from {low:g} to {high:g}"
            raise UsageError(f"the flaw {name} takes {allowed}, not {size:g}")
        if flaw.target == "trajectory" and is_cartesian:
            raise UsageError(f"the flaw {name} needs a radial or spiral trajectory")
        if flaw.only_cartesian and not is_cartesian:
            raise UsageError(f"the flaw {name} needs a Cartesian scan, without a trajectory")


def _frequencies(count: int) -> np.ndarray:
    """From about −½ to ½, with 0 at `count // 2`."""
    return (np.arange(count) - count // 2) / count


def _one_for_each_readout(kspace: np.ndarray) -> tuple[int, ...]:
    return len(kspace), 1, *kspace.shape[2:-1], 1


def _phases(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return np.exp(2j * np.pi * rng.random(shape))
