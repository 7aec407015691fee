"""What passes between the readers, the reconstruction and the writers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

STACK_AXES = ("repetition", "frame", "slice")
ENCODED_AXES = ("z", "y", "x")
AXES = (*STACK_AXES, "contrast", "coil", *ENCODED_AXES)

# A position on each stack axis that a scan has. One index is one unit of work.
Index = tuple[int, ...]
Progress = Callable[[float], None]  # is told the fraction of some work that is done
UNIFORM_PHASE_STD = math.pi / math.sqrt(3)  # of a phase that is not known at all


@dataclass(frozen=True)
class Measurement:
    """The data of one unit of work. `grid` is (y, x) or (z, y, x), centred at `size // 2`."""

    kspace: np.ndarray  # (contrast, coil, *grid) complex64, zero where unmeasured
    counts: np.ndarray  # (contrast, *grid) uint16: acquisitions averaged in each sample
    calibration: np.ndarray | None = None  # (coil, *grid) separate scan, zero where unmeasured
    maps: np.ndarray | None = None  # (coil, *grid) sensitivities that the user supplied
    # (coil,) virtual coil that the image's phase is referred to, where units must agree on one.
    phase_reference: np.ndarray | None = None
    # (contrast, shot, sample, axis) in cycles per pixel, if the data are not Cartesian. Then
    # `kspace` is (contrast, coil, shot, sample), and `counts` tallies the samples near each cell.
    trajectory: np.ndarray | None = None

    @classmethod
    def along(cls, trajectory: np.ndarray, kspace: np.ndarray, grid: tuple[int, ...]) -> Self:
        """Non-Cartesian data. One trajectory may serve all contrasts."""
        paths = np.broadcast_to(trajectory, (len(kspace), *kspace.shape[2:], len(grid)))
        tallies = [
            np.bincount(nearest_cells(points[taken], grid), minlength=math.prod(grid))
            for points, taken in zip(paths, np.any(kspace, axis=1), strict=True)
        ]
        counts = np.minimum(tallies, np.iinfo(np.uint16).max).astype(np.uint16)
        return cls(kspace, counts.reshape(-1, *grid), trajectory=paths)

    @property
    def mask(self) -> np.ndarray:
        return self.counts > 0

    @property
    def taken(self) -> np.ndarray:
        """Which entries of `kspace` were measured. On the grid, that is the mask."""
        return self.mask if self.trajectory is None else np.any(self.kspace, axis=1)

    def masked(self, mask: np.ndarray) -> Self:
        """Cartesian data with only the samples in a (contrast, *grid) mask."""
        return replace(self, kspace=self.kspace * mask[:, None], counts=self.counts * mask)


def nearest_cells(points: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """Flat indices into centred k-space, for (..., axis) points in cycles per pixel."""
    cells = np.rint(points * grid).astype(int) + np.array(grid) // 2
    return np.ravel_multi_index(np.unstack(cells, axis=-1), grid, mode="wrap")


@dataclass(frozen=True)
class Geometry:
    """Where the voxels (x, y, z or slice) of the final, cropped image lie."""

    affine: np.ndarray | None = None  # 4×4, voxel indices to RAS millimetres
    voxel_size: tuple[float, float, float] | None = None  # millimetres


@dataclass(frozen=True)
class Scan:
    """An opened input. It reads one unit at a time, from any thread."""

    format: str
    sizes: Mapping[str, int]  # the axes that the input has, in the order of AXES
    read: Callable[[Index], Measurement]
    geometry: Geometry = Geometry()
    crop: tuple[int, ...] | None = None  # the central part of the image that is kept
    noise_covariance: np.ndarray | None = None  # (contrast, coil, coil), E[n nᴴ] of one sample
    notes: tuple[str, ...] = ()  # how the file was understood; never a patient identifier
    shots: tuple[int, int] | None = None  # (shot, sample) if not Cartesian; `sizes` has the image's
    # Like `read` for some of the coils, so that a volume need not be in memory whole.
    read_coils: Callable[[Index, slice], Measurement] | None = None

    @property
    def data_sizes(self) -> dict[str, int]:
        """Those of the k-space, where `sizes` has the image's."""
        if not self.shots:
            return dict(self.sizes)
        outer = {axis: size for axis, size in self.sizes.items() if axis not in ENCODED_AXES}
        return {**outer, "shot": self.shots[0], "sample": self.shots[1]}

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in STACK_AXES if axis in self.sizes)

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in ENCODED_AXES if axis in self.sizes)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.crop or self.grid


@dataclass(frozen=True)
class Diagnostics:
    """How one unit's reconstruction went."""

    failure: str | None = None  # if a check failed, its likely cause in one sentence
    checks: dict[str, float] = field(default_factory=dict)  # the figure that each check measured
    # What was estimated and mended, such as "gradient_delays", in plain sentences by name.
    corrections: dict[str, str] = field(default_factory=dict)
    # Of a complex sample of each contrast: the level that was used, and its thermal part.
    noise_std: list[float] = field(default_factory=list)
    thermal_noise_std: list[float] = field(default_factory=list)
    model_error: float = 0.0  # norm of the misfit beyond thermal noise, over the data's norm
    noise_source: str = "none"
    changes: list[float] = field(default_factory=list)  # of the mean, relative, each iteration
    converged: bool = True
    cg_residual: float = 0.0  # of the last solve for the mean, relative to the right-hand side
    coils_used: int = 1  # after compression
    map_sets: int = 1
    calibration_miss: float = 0.0  # relative error of the k-space centre, if it had to be filled
    # Squared misses of held-out samples over what the posterior predicted; None if not tried.
    self_check: float | None = None
    widening: float = 1.0  # of the prior's share of the variance, in answer to that
    sampling_error: float | None = None  # of the standard deviations, relative; a lower limit


@dataclass(frozen=True)
class Reconstruction:
    """Images of one unit, (contrast, *grid), in the input's units.

    The error maps are None for methods that have no posterior.
    """

    mean: np.ndarray  # complex64
    variance: np.ndarray | None = None  # E|x − mean|²
    magnitude_std: np.ndarray | None = None
    phase_std: np.ndarray | None = None  # radians
    maps: np.ndarray | None = None  # (coil, *grid)
    sets: np.ndarray | None = None  # (contrast, set, *grid): what `mean` combines, if several
    draws: np.ndarray | None = None  # (draw, contrast, *grid) posterior draws, less the mean
    diagnostics: Diagnostics = Diagnostics()

    def failed(self, cause: str) -> Self:
        """The same images, with error bars that promise nothing."""
        diagnostics = replace(self.diagnostics, failure=self.diagnostics.failure or cause)
        if self.variance is None:
            return replace(self, diagnostics=diagnostics)
        return replace(
            self,
            variance=np.full_like(self.variance, np.inf),
            magnitude_std=np.full_like(self.variance, np.inf),
            phase_std=np.full_like(self.variance, UNIFORM_PHASE_STD),
            diagnostics=diagnostics,
        )
