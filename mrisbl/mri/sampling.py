"""Sampling k-space: what every way offers, and the Cartesian one."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np

from mrisbl.linalg.arrays import Array, namespace, spatial_axes, to_device
from mrisbl.linalg.fft import fft, filtered, ifft
from mrisbl.linalg.operator import Operator


class Sampling(Operator):
    """From an image to a flat list of k-space samples. Averaged ones count for more."""

    density: Array  # samples at each frequency of the grid, with the origin in the corner
    frequencies: np.ndarray  # (axis, sample), in cycles for each field of view
    roots: np.ndarray  # (sample,) the weight that evens out the noise; 0 if left out
    is_cartesian = True

    @property
    def compensation(self) -> np.ndarray:
        """(sample,) weights, at most 1, under which no frequency counts more than once."""
        return 1 / np.maximum(self.roots**2, 1)

    @abstractmethod
    def measured(self, kspace: np.ndarray) -> np.ndarray:
        """One contrast of a Measurement's k-space, weighted and ordered as `forward` gives it."""

    @abstractmethod
    def normal(self, x: Array, overwrite: bool = False) -> Array:
        """With `overwrite`, x may be destroyed."""

    def as_lines(self, samples: np.ndarray) -> np.ndarray | None:
        """(coil, sample) as (coil, line, x), if this is a Cartesian scan of lines along x."""
        return None

    @abstractmethod
    def readouts(self) -> np.ndarray:
        """A number for each sample, equal among those that the scanner takes together."""

    @abstractmethod
    def weighted(self, weights: np.ndarray) -> Self:
        """The same list of samples, each times the root of its weight."""


STRAY_GAPS = 0.05  # share of the samples of whole lines that may be missing


class MaskedFourier(Sampling):
    """Samples on the image's own grid.

    `counts` says how many acquisitions each sample of centred k-space averages. The operator
    works on arrays with the precision and the device of `like`.
    """

    def __init__(self, counts: np.ndarray, like: Array) -> None:
        grid, corner = counts.shape, np.fft.ifftshift(counts)
        self.positions = np.flatnonzero(corner)
        self.input_shape, self.output_shape = grid, (len(self.positions),)
        sizes = np.array(grid)[:, None]
        centred = (np.array(np.unravel_index(self.positions, grid)) + sizes // 2) % sizes
        self.frequencies = centred - sizes // 2
        self.centred_positions = np.ravel_multi_index(tuple(centred), grid)

        self.axes = spatial_axes(len(grid))
        # Whole lines are copied as such, and only the measured ones are transformed along x.
        self.run = 1 if np.diff(corner).any() or len(grid) == 1 else grid[-1]
        self.across, self.along = (self.axes[:-1], [-1]) if self.run > 1 else (self.axes, [])
        runs = self.positions[:: self.run] // self.run
        sources = np.full(counts.size // self.run, len(runs))
        sources[runs] = np.arange(len(runs))
        self.runs, self.sources = to_device(runs, like), to_device(sources, like)

        # In corner order the image needs no shift: the samples get a phase instead.
        turns = (self.frequencies * (sizes // 2) % sizes / sizes).sum(0)
        self.phases = to_device(np.exp(2j * np.pi * turns), like, like.dtype)
        self._weigh(np.sqrt(corner.ravel()[self.positions], dtype=np.float64))

    def _weigh(self, roots: np.ndarray) -> None:
        dtype = self.phases.dtype
        density = np.zeros(self.input_shape, np.float32)
        density.ravel()[self.positions] = roots**2
        self.roots, self.density = roots, to_device(density, self.phases)
        self.weights = self.phases * to_device(roots, self.phases, dtype)
        # Along an axis that is sampled alike throughout, the two transforms of `normal` cancel.
        self.varying = [axis for axis in self.axes if np.diff(density, axis=axis).any()]
        self.filter = to_device(density, self.phases, dtype)

    def readouts(self) -> np.ndarray:
        """Lines along x if those have no gaps. Otherwise the readout runs across the mask."""
        lines = np.unique(self.positions // self.input_shape[-1], return_inverse=True)[1]
        if self._has_lines(lines):
            axes = [axis for axis in self.varying if axis != -1] or [-2]
        else:
            axes = self.varying
        sizes = [self.input_shape[axis] for axis in axes]
        keys = np.ravel_multi_index(tuple(self.frequencies[axes]), sizes, mode="wrap")
        return np.unique(keys, return_inverse=True)[1]

    def as_lines(self, samples: np.ndarray) -> np.ndarray | None:
        lines, columns = np.divmod(self.positions, self.input_shape[-1])
        lines = np.unique(lines, return_inverse=True)[1]
        if not self._has_lines(lines):
            return None
        result = np.zeros((len(samples), lines[-1] + 1, self.input_shape[-1]), samples.dtype)
        result[:, lines, columns] = samples
        return result

    def _has_lines(self, lines: np.ndarray) -> bool:
        width = np.ptp(self.frequencies[-1]) + 1
        return (lines[-1] + 1) * width <= len(lines) * (1 + STRAY_GAPS)

    def weighted(self, weights: np.ndarray) -> Self:
        part = copy.copy(self)
        part._weigh(self.roots * np.sqrt(weights, dtype=np.float64))
        return part

    def measured(self, kspace: np.ndarray) -> np.ndarray:
        """The samples of centred k-space, weighted and ordered as `forward` gives them."""
        flat = kspace.reshape(*kspace.shape[: -len(self.axes)], -1)
        return flat.take(self.centred_positions, axis=-1) * self.roots.astype(kspace.real.dtype)

    def forward(self, x: Array) -> Array:
        xp, batch = namespace(x), x.shape[: -len(self.axes)]
        kspace = xp.reshape(fft(x, self.across), (*batch, -1, self.run))
        runs = fft(xp.take(kspace, self.runs, axis=-2), self.along, overwrite=True)
        return xp.reshape(runs, (*batch, -1)) * self.weights

    def adjoint(self, y: Array) -> Array:
        xp, batch = namespace(y), y.shape[:-1]
        runs = xp.reshape(y * xp.conj(self.weights), (*batch, -1, self.run))
        runs = ifft(runs, self.along, overwrite=True)
        gap = xp.zeros((*batch, 1, self.run), dtype=y.dtype, device=y.device)
        kspace = xp.take(xp.concat([runs, gap], axis=-2), self.sources, axis=-2)
        return ifft(xp.reshape(kspace, (*batch, *self.input_shape)), self.across, overwrite=True)

    def normal(self, x: Array, overwrite: bool = False) -> Array:
        if not self.varying:
            return x * self.filter
        return filtered(x, self.filter, self.varying, overwrite)
