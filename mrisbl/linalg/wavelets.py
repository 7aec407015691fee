"""The orthogonal wavelet transform, and the filters of PyWavelets' families."""

import math

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.operator import Operator


def wavelet_filters(name: str) -> np.ndarray:
    """Orthonormal low- and high-pass filters, (2, taps), to be correlated with the signal."""
    if name == "haar":
        return math.sqrt(0.5) * np.array([[1, 1], [1, -1]])
    import pywt

    known = name in pywt.wavelist(kind="discrete")
    # The discrete Meyer wavelet is listed as orthogonal, but is so only roughly.
    if not known or name == "dmey" or not pywt.Wavelet(name).orthogonal:
        raise UsageError(f"{name!r} is not an orthogonal wavelet; use haar, dbN, symN or coifN")
    return np.array(pywt.Wavelet(name).filter_bank[2:])


class OrthogonalWavelet(Operator):
    """The periodic wavelet transform in any number of dimensions, coarsest band first.

    Where a length is odd, its last sample joins the low-pass band unchanged, which keeps the
    transform square and orthogonal.

    Args:
        shape: Of the signal, and of its coefficients.
        wavelet: An orthogonal family, named as in PyWavelets: haar, dbN, symN or coifN.
        levels: How many times the low-pass band is split.
    """

    def __init__(self, shape: tuple[int, ...], wavelet: str = "haar", levels: int = 4) -> None:
        self.input_shape = self.output_shape = shape
        self.filters = wavelet_filters(wavelet).tolist()
        self.blocks = [
            (..., *(slice(0, math.ceil(n / 2**level)) for n in shape)) for level in range(levels)
        ]

    def forward(self, x: Array) -> Array:
        xp = namespace(x)
        result = xp.asarray(x, copy=True)
        for block in self.blocks:
            part = result[block]
            for axis in range(-len(self.input_shape), 0):
                part = xp.moveaxis(self._split(xp.moveaxis(part, axis, 0)), 0, axis)
            result[block] = part
        return result

    def adjoint(self, y: Array) -> Array:
        xp = namespace(y)
        result = xp.asarray(y, copy=True)
        for block in reversed(self.blocks):
            part = result[block]
            for axis in range(-len(self.input_shape), 0):
                part = xp.moveaxis(self._merge(xp.moveaxis(part, axis, 0)), 0, axis)
            result[block] = part
        return result

    def normal(self, x: Array) -> Array:
        return x

    def _taps(self) -> list[tuple[int, int, float, float]]:
        """Shift and parity of the sample under each tap, with its low- and high-pass weights."""
        low, high = self.filters
        first = 1 - len(low) // 2
        return [(*divmod(first + k, 2), low[k], high[k]) for k in range(len(low))]

    def _split(self, x: Array) -> Array:
        xp, half = namespace(x), x.shape[0] // 2
        result = xp.zeros_like(x)
        if x.shape[0] % 2:
            result[half, ...] = x[-1, ...]
        for shift, parity, low, high in self._taps() if half else ():
            samples = xp.roll(x[parity : 2 * half : 2, ...], -shift, axis=0)
            result[:half, ...] += low * samples
            result[-half:, ...] += high * samples
        return result

    def _merge(self, y: Array) -> Array:
        xp, half = namespace(y), y.shape[0] // 2
        result = xp.zeros_like(y)
        if y.shape[0] % 2:
            result[-1, ...] = y[half, ...]
        for shift, parity, low, high in self._taps() if half else ():
            samples = low * y[:half, ...] + high * y[-half:, ...]
            result[parity : 2 * half : 2, ...] += xp.roll(samples, shift, axis=0)
        return result
