"""What every reader gives: a file's k-space before any mask is applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mrisbl.formats.axes import stack_axes
from mrisbl.scan import Geometry, Index, Measurement

ALL_COILS = slice(None)


@dataclass(frozen=True)
class Trajectory:
    read: Callable[[Index], np.ndarray]  # (contrast, shot, sample, axis) in cycles per pixel
    matrix: tuple[int, ...]


@dataclass(frozen=True)
class Source:
    """Like a Scan, but `counts` only says where samples may have been measured.

    `read` takes the coils to read, and gives a C-ordered `kspace` that the caller may change.
    """

    format: str
    sizes: Mapping[str, int]
    read: Callable[[Index, slice], Measurement]
    geometry: Geometry = field(default_factory=Geometry)
    crop: tuple[int, ...] | None = None  # a shorter x is readout oversampling
    noise_covariance: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    # The file's own axes in its own order, each with its name in `sizes`.
    stored_axes: Mapping[str, str] = field(default_factory=dict)
    trajectory: Trajectory | None = None  # with one, y counts the shots and x their samples

    @property
    def middle(self) -> Index:
        return tuple(self.sizes[axis] // 2 for axis in stack_axes(self.sizes))


def non_zero(kspace: np.ndarray) -> np.ndarray:
    """Where any coil of (contrast, coil, *grid) complex64 data is not zero."""
    bits = np.bitwise_or.reduce(kspace.view(np.uint64), axis=1)
    return (bits & np.uint64(0x7FFFFFFF_7FFFFFFF)) != 0  # all but the two signs


def keep_only(kspace: np.ndarray, mask: np.ndarray) -> None:
    """Zero all else in place. As integers, so that NaN goes too."""
    bits = kspace.view(np.uint64)
    bits &= -mask[:, None].astype(np.uint64)


def as_samples(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):  # checked once the mask is applied
        return np.ascontiguousarray(array, np.complex64)
