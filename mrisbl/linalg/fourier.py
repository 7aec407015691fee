"""The centred Fourier transform, kept at the measured samples."""

import numpy as np

from mrisbl.linalg.arrays import Array, namespace, spatial_axes
from mrisbl.linalg.fft import fft, ifft
from mrisbl.linalg.operator import Operator


class MaskedFourier(Operator):
    """From an image to a flat list of its measured k-space samples.

    `counts` says how many acquisitions each sample of centred k-space averages. A sample is
    weighted by the root of its count, which gives all samples the same noise. The operator
    works on arrays with the precision and the device of `like`.
    """

    def __init__(self, counts: np.ndarray, like: Array) -> None:
        xp, grid = namespace(like), counts.shape
        self.counts = counts
        self.input_shape, self.output_shape = grid, (int(np.count_nonzero(counts)),)

        # In corner order the image needs no shift: the samples get a phase instead.
        corner = np.fft.ifftshift(counts)
        positions = np.flatnonzero(corner)
        frequencies = np.unravel_index(positions, grid)
        turns = sum(k * (n // 2) % n / n for k, n in zip(frequencies, grid, strict=True))
        roots = np.sqrt(corner.ravel()[positions].astype(float))
        centred = [(k + n // 2) % n for k, n in zip(frequencies, grid, strict=True)]
        self.roots, self.centred_positions = roots, np.ravel_multi_index(centred, grid)
        self.weights = xp.asarray(roots * np.exp(2j * np.pi * turns), dtype=like.dtype)
        self.positions = xp.asarray(positions)
        sources = np.full(counts.size, len(positions))
        sources[positions] = np.arange(len(positions))
        self.sources = xp.asarray(sources)

        # Along an axis that is sampled whole, the two transforms of `normal` cancel.
        self.varying = [a for a in spatial_axes(len(grid)) if np.diff(corner, axis=a).any()]
        self.density = xp.asarray(corner.astype(np.float32))
        self.filter = xp.astype(self.density, like.dtype)

    def measured(self, kspace: np.ndarray) -> np.ndarray:
        """The samples of centred k-space, weighted and ordered as `forward` gives them."""
        flat = kspace.reshape(*kspace.shape[: -len(self.input_shape)], -1)
        return flat.take(self.centred_positions, axis=-1) * self.roots.astype(kspace.real.dtype)

    def forward(self, x: Array) -> Array:
        xp, ndim = namespace(x), len(self.input_shape)
        kspace = xp.reshape(fft(x, spatial_axes(ndim)), (*x.shape[:-ndim], -1))
        return xp.take(kspace, self.positions, axis=-1) * self.weights

    def adjoint(self, y: Array) -> Array:
        xp, batch = namespace(y), y.shape[:-1]
        with_zero = xp.concat(
            [y * xp.conj(self.weights), xp.zeros((*batch, 1), dtype=y.dtype)], axis=-1
        )
        kspace = xp.reshape(xp.take(with_zero, self.sources, axis=-1), (*batch, *self.input_shape))
        return ifft(kspace, spatial_axes(len(self.input_shape)), overwrite=True)

    def normal(self, x: Array, overwrite: bool = False) -> Array:
        if not self.varying:
            return x * self.filter
        kspace = fft(x, self.varying, overwrite)
        kspace *= self.filter
        return ifft(kspace, self.varying, overwrite=True)
