"""Unitary Fourier transforms."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from mrisbl.linalg.arrays import Array, namespace


def fft(array: Array, axes: Sequence[int], overwrite: bool = False) -> Array:
    """Transform with both origins in the corner."""
    if not axes:
        return array
    if isinstance(array, np.ndarray):
        return scipy.fft.fftn(array, axes=axes, norm="ortho", overwrite_x=overwrite)
    return namespace(array).fft.fftn(_complex(array), axes=axes, norm="ortho")


def ifft(array: Array, axes: Sequence[int], overwrite: bool = False) -> Array:
    if not axes:
        return array
    if isinstance(array, np.ndarray):
        return scipy.fft.ifftn(array, axes=axes, norm="ortho", overwrite_x=overwrite)
    return namespace(array).fft.ifftn(_complex(array), axes=axes, norm="ortho")


def _complex(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.result_type(array.dtype, xp.complex64), copy=False)


def to_kspace(image: Array, axes: Sequence[int]) -> Array:
    """Transform with both origins at `size // 2`, the convention of every file."""
    shifts = namespace(image).fft
    return shifts.fftshift(fft(shifts.ifftshift(image, axes=axes), axes, True), axes=axes)


def to_image(kspace: Array, axes: Sequence[int]) -> Array:
    shifts = namespace(kspace).fft
    return shifts.fftshift(ifft(shifts.ifftshift(kspace, axes=axes), axes, True), axes=axes)
