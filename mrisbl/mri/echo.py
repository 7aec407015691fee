"""Calibration data for non-Cartesian scans, taken where the echo is.

ESPIRiT reads a Cartesian block at the centre of k-space, which is fitted to the samples. A field
gradient across a part of the object moves that part's echo, perhaps out of the block.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from mrisbl.linalg.arrays import central, phase_factor, spatial_axes
from mrisbl.linalg.cg import Limits, conjugate_gradients
from mrisbl.linalg.fft import to_kspace
from mrisbl.linalg.stencil import blur
from mrisbl.mri.espirit import Recipe
from mrisbl.mri.nonuniform import NonuniformFourier
from mrisbl.mri.virtual_coils import gram, principal_coil
from mrisbl.scan import Measurement, Reconstruction

# Coil images are fitted on a grid of at most this size, from the samples within a share of it.
CENTRE_GRID, ECHO_GRID, REACH = 40, 112, 0.4
FIT, RIDGE = Limits(15, 1e-4), 1e-3
LARGEST_GAP = 0.8  # from a cell of the calibration block to the nearest sample, in cells
CENTRED = 8.0  # cells from the centre, within which the block holds an echo
POOLING = 4.0  # pixels of the coarse grid, over which a part of the object has one echo
BRIGHT, COHERENT = 0.1, 0.5  # a part counts from these shares of the highest power and of its own


class _LowResolution:
    """The low frequencies of the contrast with the most samples, on a coarse grid."""

    def __init__(self, measurement: Measurement, size: int) -> None:
        assert measurement.trajectory is not None
        self.grid = measurement.counts.shape[1:]
        self.coarse = tuple(min(n, size) for n in self.grid)
        self.paths = measurement.trajectory * self.grid / self.coarse
        reach = np.where(np.equal(self.coarse, self.grid), np.inf, REACH)
        self.near = measurement.taken & np.all(abs(self.paths) <= reach, axis=-1)
        self.contrast = measurement.taken.sum((1, 2)).argmax()
        near = self.near[self.contrast]
        samples = measurement.kspace[self.contrast][:, near]
        self.scale = np.float32(abs(measurement.kspace[self.contrast]).max())
        self.sampling = NonuniformFourier(
            self.paths[self.contrast, near], near[near], self.coarse, samples
        )
        # Density compensation speeds the fit, which gives only the maps.
        self.sampling.roots = np.sqrt(self.sampling.compensation)
        self.samples = samples / self.scale * self.sampling.roots.astype(np.float32)

    def coil_images(self, guess: np.ndarray | None = None) -> np.ndarray:
        """By least squares. Between the samples, k-space stays that of the guess, or zero."""
        unexplained = self.samples if guess is None else self.samples - self.sampling.forward(guess)
        images = conjugate_gradients(
            lambda x: self.sampling.normal(x) + RIDGE * x, self.sampling.adjoint(unexplained), FIT
        ).value
        return images if guess is None else images + guess

    def block(self, images: np.ndarray) -> np.ndarray:
        """(coil, *grid) k-space: the centre of that of `images`, and zeros around it."""
        size = tuple(min(n, Recipe().region) for n in self.grid)
        kspace = np.zeros((len(images), *self.grid), np.complex64)
        spectrum = to_kspace(images, spatial_axes(len(size)))
        kspace[central(self.grid, size)] = spectrum[central(self.coarse, size)]
        return kspace


def central_calibration(measurement: Measurement) -> np.ndarray:
    """(coil, *grid) Cartesian k-space: fitted where the central samples are dense, else 0."""
    low = _LowResolution(measurement, CENTRE_GRID)
    if not low.samples.size:
        return np.zeros((len(low.samples), *low.grid), np.complex64)
    kspace = low.block(low.coil_images())
    cells = np.argwhere(kspace.any(0))
    gaps = KDTree(low.sampling.frequencies.T).query(cells - np.array(low.grid) // 2)[0]
    kspace[:, *cells[gaps > LARGEST_GAP].T] = 0
    return kspace


def echo_offset(measurement: Measurement) -> float:
    """How many cells from the centre the echo of any bright part lies: the slope of its phase."""
    low = _LowResolution(measurement, ECHO_GRID)
    images, ndim = low.sampling.adjoint(low.samples), len(low.grid)
    power = blur((abs(images) ** 2).sum(0), POOLING, ndim)
    offsets = []
    for axis in spatial_axes(ndim):
        products = blur((np.roll(images, -1, axis) * images.conj()).sum(0), POOLING, ndim)
        counts = (power >= BRIGHT * power.max()) & (abs(products) >= COHERENT * power)
        turns = abs(np.angle(products[counts])).max(initial=0) / (2 * np.pi)
        offsets.append(float(turns) * low.coarse[axis])
    return max(offsets)


def recentred_calibration(
    measurement: Measurement, solve: Callable[[Measurement], Reconstruction]
) -> np.ndarray:
    """(coil, *grid) Cartesian k-space of coil images that have lost the object's phase.

    A phase that all coils share leaves their maps as they are, and without it the echo of every
    part comes to the centre. Out where the echoes lay the shots may leave gaps. A coarse solve
    with the maps from `measurement.calibration` fills them.
    """
    assert measurement.calibration is not None
    low = _LowResolution(measurement, ECHO_GRID)
    coarse = Measurement.along(low.paths, measurement.kspace * low.near[:, None], low.coarse)
    first = solve(
        replace(coarse, calibration=measurement.calibration[central(low.grid, low.coarse)])
    )
    images = low.coil_images(first.maps * first.mean[low.contrast] / low.scale)
    combined = np.tensordot(principal_coil(gram(low.samples)).conj(), images, 1)
    return low.block(images * phase_factor(combined).conj())
