"""The Fourier transform at any frequencies, through finufft."""

import copy
import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.fft
import scipy.sparse

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import TINY, Array, namespace, spatial_axes
from mrisbl.linalg.fft import fft, ifft
from mrisbl.mri.sampling import Sampling

ACCURACY = 1e-5
KERNEL_ACCURACY = 1e-7  # errors here could make the normal operator indefinite
ON_GRID = 1e-3  # cycles for each field of view
COMPENSATION_ROUNDS = 8


class NonuniformFourier(Sampling):
    """Samples at `points`, (sample, axis) in cycles per pixel, scaled like the unitary FFT.

    `shots` numbers each sample's readout. `normal` is a Toeplitz product, which runs on the
    device of `like`; `forward` and `adjoint` run on the CPU.
    """

    is_cartesian = False

    def __init__(
        self, points: np.ndarray, shots: np.ndarray, grid: tuple[int, ...], like: Array
    ) -> None:
        self.points, self.shots, self.like = points.astype(np.float64), shots, like
        self.input_shape, self.output_shape = grid, (len(points),)
        self.frequencies = (self.points * grid).T
        self.roots = np.ones(len(points))
        self.axes = spatial_axes(len(grid))
        self.dtype = np.dtype(f"c{namespace(like).finfo(like.dtype).bits // 4}")

    def readouts(self) -> np.ndarray:
        return np.unique(self.shots, return_inverse=True)[1]

    def weighted(self, weights: np.ndarray) -> Self:
        part = copy.copy(self)
        part.roots = self.roots * np.sqrt(weights, dtype=np.float64)
        for name in ("compensation", "_convolution"):
            vars(part).pop(name, None)
        return part

    def measured(self, kspace: np.ndarray) -> np.ndarray:
        return kspace.reshape(len(kspace), -1)[:, kspace.any(0).ravel()]

    def forward(self, x: Array) -> Array:
        samples = self._each(self._to_samples, np.from_dlpack(x, device="cpu"), len(self.axes))
        return namespace(x).asarray(samples * self._weights())

    def adjoint(self, y: Array) -> Array:
        samples = np.from_dlpack(y, device="cpu") * self._weights()
        return namespace(y).asarray(self._each(self._to_image, samples, 1))

    def normal(self, x: Array, overwrite: bool = False) -> Array:
        xp, (_, filters, turns) = namespace(x), self._convolution
        # One image at a time stays in cache.
        images = xp.unstack(xp.reshape(x, (-1, *self.input_shape)))
        return xp.reshape(xp.stack([_convolve(one, filters, turns) for one in images]), x.shape)

    @property
    def density(self) -> Array:
        """The spectrum of the circulant matrix that is nearest to `normal` (Chan, 1988)."""
        return self._convolution[0]

    @cached_property
    def compensation(self) -> np.ndarray:
        """By the iteration of Pipe and Menon (1999), with linear interpolation as its kernel."""
        spreading = _interpolation(self.frequencies, self.input_shape)
        weights = self.roots**2
        for _ in range(COMPENSATION_ROUNDS):
            weights = np.minimum(weights / (spreading @ (spreading.T @ weights) + TINY), 1)
        return weights

    @cached_property
    def _convolution(self) -> tuple[Array, Array, list[Array | None]]:
        """The density, and the last two arguments of `_convolve`."""
        xp, grid = namespace(self.like), self.input_shape
        padded = ~on_grid(self.frequencies)
        lags = tuple(n * (1 + int(twice)) for n, twice in zip(grid, padded, strict=True))
        plan = _plan(1, self.points, lags, KERNEL_ACCURACY)
        kernel = np.fft.ifftshift(plan.execute(self.roots**2 / math.prod(grid) + 0j))
        spectrum, folded = scipy.fft.fftn(kernel).real, kernel
        turns: list[Array | None] = [None] * len(grid)
        for axis in np.flatnonzero(padded):
            ramp = (np.arange(grid[axis]) / grid[axis]).reshape(-1, *[1] * (len(grid) - 1 - axis))
            ahead, behind = np.split(folded, 2, axis)
            folded = (1 - ramp) * ahead + ramp * behind
            turns[axis] = xp.asarray(np.exp(-1j * np.pi * ramp), dtype=self.like.dtype)
        # Sorted into even and odd frequencies: (*parity, *grid).
        split = [size for n, m in zip(grid, lags, strict=True) for size in (n, m // n)]
        order = [*range(1, len(split), 2), *range(0, len(split), 2)]
        filters = spectrum.reshape(split).transpose(order) / 2 ** padded.sum()
        density = scipy.fft.fftn(folded).real.clip(0).astype(np.float32)
        return xp.asarray(density), xp.asarray(filters.astype(self.dtype, order="C")), turns

    @cached_property
    def _to_samples(self) -> Any:
        return _plan(2, self.points, self.input_shape, ACCURACY)

    @cached_property
    def _to_image(self) -> Any:
        return _plan(1, self.points, self.input_shape, ACCURACY)

    def _weights(self) -> np.ndarray:
        return (self.roots / math.sqrt(math.prod(self.input_shape))).astype(self.dtype)

    def _each(self, plan: Any, batch: np.ndarray, ndim: int) -> np.ndarray:
        """In double precision: single cannot place the samples of a large grid well enough."""
        flat = (one.astype(complex, order="C") for one in batch.reshape(-1, *batch.shape[-ndim:]))
        results = np.stack([plan.execute(one).astype(self.dtype) for one in flat])
        return results.reshape(*batch.shape[:-ndim], *results.shape[1:])


def on_grid(frequencies: np.ndarray) -> np.ndarray:
    """For each axis of (axis, sample), whether all frequencies are whole numbers."""
    return abs(frequencies - frequencies.round()).max(1) < ON_GRID


def _convolve(image: Array, filters: Array, turns: Sequence[Array | None]) -> Array:
    """Filter on a grid of twice the size, axis by axis, without transforming its zeros.

    The even frequencies of that grid are the image's own, and the odd ones are those of the image
    times `turns`. An axis that is sampled on the grid has no odd ones.
    """
    if not turns:
        image *= filters
        return image
    axis, turn = [-len(turns)], turns[0]
    result = ifft(_convolve(fft(image, axis), filters[0, ...], turns[1:]), axis, True)
    if turn is not None:
        odd = ifft(_convolve(fft(image * turn, axis, True), filters[1, ...], turns[1:]), axis, True)
        odd *= namespace(turn).conj(turn)
        result += odd
    return result


def _plan(kind: int, points: np.ndarray, modes: tuple[int, ...], accuracy: float) -> Any:
    """Of kind 1, from samples to the grid, or kind 2, back. One thread gives repeatable sums."""
    try:
        import finufft
    except ImportError:
        raise UsageError(
            "non-Cartesian data need finufft: pip install 'mrisbl[noncartesian]'"
        ) from None
    sign = 1 if kind == 1 else -1
    plan = finufft.Plan(kind, modes, eps=accuracy, isign=sign, nthreads=1)
    plan.setpts(*np.ascontiguousarray(2 * np.pi * points.T))
    return plan


def _interpolation(frequencies: np.ndarray, grid: tuple[int, ...]) -> scipy.sparse.csr_array:
    """(sample, cell): linear interpolation from the grid."""
    below = np.floor(frequencies).astype(int)
    corners = np.array(list(itertools.product((0, 1), repeat=len(grid))))[..., None]
    cells = [np.ravel_multi_index(tuple(below + step), grid, mode="wrap") for step in corners]
    shares = [(1 - abs(below + step - frequencies)).prod(0) for step in corners]
    starts = np.arange(frequencies.shape[1] + 1) * len(corners)
    entries = np.ravel(shares, "F"), np.ravel(cells, "F"), starts
    return scipy.sparse.csr_array(entries, (frequencies.shape[1], math.prod(grid)))
