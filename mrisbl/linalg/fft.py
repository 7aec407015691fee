"""Unitary Fourier transforms."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from mrisbl.linalg.arrays import Array, namespace


def fft(array: Array, axes: Sequence[int], overwrite: bool = False) -> Array:
    """Transform with both origins in the corner."""
    return _transform(array, axes, overwrite, inverse=False)


def ifft(array: Array, axes: Sequence[int], overwrite: bool = False) -> Array:
    return _transform(array, axes, overwrite, inverse=True)


def filtered(array: Array, gains: Array, axes: Sequence[int], overwrite: bool = False) -> Array:
    """Multiply by `gains` in k-space. They must be the same along the grid's other axes."""
    kspace = fft(array, axes, overwrite)
    kspace *= gains
    return ifft(kspace, axes, overwrite=True)


def _transform(array: Array, axes: Sequence[int], overwrite: bool, inverse: bool) -> Array:
    if not axes:
        return array
    name, xp = "ifftn" if inverse else "fftn", namespace(array)
    if isinstance(array, np.ndarray):
        return getattr(scipy.fft, name)(array, axes=axes, norm="ortho", overwrite_x=overwrite)
    array = xp.astype(array, xp.result_type(array.dtype, xp.complex64), copy=False)
    return getattr(xp.fft, name)(array, axes=axes, norm="ortho")


def to_kspace(image: Array, axes: Sequence[int]) -> Array:
    """Transform with both origins at `size // 2`, the convention of every file."""
    shifts = namespace(image).fft
    return shifts.fftshift(fft(shifts.ifftshift(image, axes=axes), axes, True), axes=axes)


def to_image(kspace: Array, axes: Sequence[int]) -> Array:
    shifts = namespace(kspace).fft
    return shifts.fftshift(ifft(shifts.ifftshift(kspace, axes=axes), axes, True), axes=axes)
