"""Fast operators of signal processing, in any number of dimensions."""

from typing import Literal

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import spatial_axes
from mrisbl.linalg.fft import to_image, to_kspace
from mrisbl.linalg.operator import Operator


class Unitary(Operator):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.input_shape = self.output_shape = tuple(shape)
        self.axes = spatial_axes(len(shape))

    def normal(self, x: np.ndarray) -> np.ndarray:
        return x


class Dct(Unitary):
    """The orthonormal discrete cosine transform of type II, along every axis of `shape`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return scipy.fft.dctn(x, axes=self.axes, norm="ortho")

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return scipy.fft.idctn(y, axes=self.axes, norm="ortho")


class Fourier(Unitary):
    """The unitary Fourier transform along every axis of `shape`, with origins at `size // 2`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return to_kspace(x, self.axes)

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return to_image(y, self.axes)


class Undersampling(Operator):
    """`x[mask]`: the vector of the elements where a boolean mask of x's shape is true."""

    def __init__(self, mask: ArrayLike) -> None:
        self.mask = np.asarray(mask)
        if self.mask.dtype != bool:
            raise UsageError("the mask must be boolean; for zeros and ones, pass `mask != 0`")
        self.input_shape, self.output_shape = self.mask.shape, (int(self.mask.sum()),)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x[..., self.mask]

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        x = np.zeros((*y.shape[:-1], *self.input_shape), y.dtype)
        x[..., self.mask] = y
        return x

    def normal(self, x: np.ndarray) -> np.ndarray:
        return x * self.mask


class Convolution(Operator):
    """`scipy.signal.convolve(x, kernel, mode)` for x of `shape`, which is zero outside.

    The kernel has as many axes as x. Along each, the output is longer than x by the kernel's size
    less one ("full"), as long ("same"), or shorter by as much ("valid").
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        kernel: ArrayLike,
        mode: Literal["full", "same", "valid"] = "full",
    ) -> None:
        kernel = np.asarray(kernel)
        if kernel.ndim != len(shape):
            raise UsageError(f"a kernel of shape {kernel.shape} does not suit a signal of {shape}")
        size, reach = np.array(shape), np.array(kernel.shape) - 1
        windows = {
            "full": (0 * reach, size + reach),
            "same": (reach // 2, size),
            "valid": (reach, size - reach),
        }
        if mode not in windows or min(windows[mode][1]) < 1:
            raise UsageError("the mode must be full, same or, if the kernel fits the signal, valid")
        starts, lengths = windows[mode]
        self.input_shape, self.output_shape = tuple(shape), tuple(lengths.tolist())
        self.axes = spatial_axes(len(shape))
        self.padded = [scipy.fft.next_fast_len(n, real=True) for n in (size + reach).tolist()]
        self.real = np.isrealobj(kernel)
        # Shifted so that the output starts at index 0, where padding and cropping are simple.
        wide = np.pad(kernel + np.float64(0), [(0, n) for n in self.padded - reach - 1])
        self.spectrum = scipy.fft.fftn(np.roll(wide, -starts, self.axes))

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._filter(x, self.spectrum, self.output_shape)

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._filter(y, self.spectrum.conj(), self.input_shape)

    def _filter(self, x: np.ndarray, spectrum: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        real = self.real and np.isrealobj(x)
        there, back = (
            (scipy.fft.rfftn, scipy.fft.irfftn) if real else (scipy.fft.fftn, scipy.fft.ifftn)
        )
        frequencies = there(x, self.padded, self.axes)
        filtered = back(
            frequencies * spectrum[..., : frequencies.shape[-1]], self.padded, self.axes
        )
        return filtered[..., *map(slice, shape)]
