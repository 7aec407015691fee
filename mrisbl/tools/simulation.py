"""`mrisbl simulate`: k-space, and on request the true image and the coil maps, as files."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import detect, open_array
from mrisbl.formats.containers import hdf5
from mrisbl.formats.files import check_writable
from mrisbl.formats.geometry import from_affine, same_place, stored_geometry
from mrisbl.formats.limits import MAX_VALUE
from mrisbl.formats.writers import output_kind, write_kspace, write_scan
from mrisbl.scan import ENCODED_AXES, Geometry, Index, Measurement, Scan
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.flaws import Sizes, acquire_with_flaws, add_flaws, check_flaws
from mrisbl.simulate.phantom import phantom
from mrisbl.simulate.trajectories import contrast_trajectories

DEFAULT_MATRIX = (256, 256)
DEFAULT_NOISE = 0.01  # of the 99th percentile of the image
STACK_HEIGHT = 0.8  # of the phantom's field of view, which is 2 high
MAX_UNIT_SAMPLES = 1 << 30


@dataclass(frozen=True)
class SimulationJob:
    """Each field is the option of the same name; `as_volume` is --3d."""

    images: tuple[Path, ...]
    output: Path
    matrix: tuple[int, ...] | None
    contrasts: int | None
    coils: int
    slices: int | None
    as_volume: bool
    noise: float | None
    trajectory: str | None
    acceleration: float | None
    shots: int | None
    flaws: Sizes
    flawed_slices: list[int] | None
    seed: int
    save_truth: Path | None
    save_maps: Path | None
    overwrite: bool


def run_simulation(job: SimulationJob) -> tuple[dict[str, int], float]:
    """Returns the sizes of the k-space, and its noise level."""
    if job.trajectory and output_kind(job.output) != "hdf5":
        raise UsageError("only .h5 has a place for a trajectory; change -o")
    _check_outputs(
        [path for path in (job.output, job.save_truth, job.save_maps) if path], job.overwrite
    )
    check_flaws(job.flaws, is_cartesian=not job.trajectory)
    truth, geometry = _truth(job)
    flaws = _flaws_by_slice(job, len(truth))
    _check_size("coils", job.coils * truth[0].size)
    grid = dict(zip(ENCODED_AXES[2 - truth.ndim :], truth.shape[2:], strict=True))
    outer = {a: n for a, n in zip(("slice", "contrast"), truth.shape, strict=False) if n > 1}
    maps = coil_maps(job.coils, truth.shape[2:])
    level = DEFAULT_NOISE * float(np.percentile(abs(truth), 99)) if job.noise is None else job.noise

    paths = None
    if job.trajectory:
        paths = _paths(job.trajectory, truth.shape[1:], job.acceleration or 1, job.shots, job.coils)

    def read(index: Index) -> Measurement:
        number = index[0] if index else 0
        rng = np.random.default_rng([job.seed, number])
        kspace = acquire_with_flaws(
            truth[number], maps, level, rng, flaws[number], trajectory=paths
        )
        if paths is None:
            return Measurement(kspace, np.ones(1, np.uint16))
        return Measurement.along(paths, kspace, maps.shape[1:])

    sizes = {**outer, "coil": job.coils, **grid}
    if job.save_truth:
        shown = np.stack([add_flaws("images", *each) for each in zip(truth, flaws, strict=True)])
        _write(job.save_truth, "image", shown, outer | grid, geometry, job.overwrite)
    if job.save_maps:
        saved = add_flaws("maps", maps, job.flaws)
        _write(job.save_maps, "maps", saved, {"coil": job.coils, **grid}, geometry, job.overwrite)
    scan = Scan(
        "simulated", sizes, read, geometry, shots=None if paths is None else paths.shape[1:3]
    )
    write_scan(job.output, scan, job.overwrite)
    return scan.data_sizes, level


def _flaws_by_slice(job: SimulationJob, n_slices: int) -> list[Sizes]:
    if "flipped-maps" in job.flaws and (not job.save_maps or job.flawed_slices):
        raise UsageError("flipped-maps needs --save-maps, whose maps serve all slices")
    flawed = job.flawed_slices or range(n_slices)
    if max(flawed) >= n_slices:
        raise UsageError(f"--flawed-slices takes 0 to {n_slices - 1}, not {max(flawed)}")
    return [job.flaws if number in flawed else {} for number in range(n_slices)]


def _truth(job: SimulationJob) -> tuple[np.ndarray, Geometry]:
    """(slice, contrast, *grid)."""
    if job.images and (job.matrix or job.contrasts):
        raise UsageError("images bring their own grid and contrasts; drop --matrix and --contrasts")
    if job.images:
        return _read_images(job.images, job.slices, job.as_volume)
    matrix = job.matrix or DEFAULT_MATRIX
    return _phantom_images(matrix, job.contrasts or 1, job.slices or 1, job.as_volume), Geometry()


def _check_outputs(paths: list[Path], overwrite: bool) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("-o, --save-truth and --save-maps each need a file of their own")
    for path in paths:
        output_kind(path)
        check_writable(path, overwrite)


def _paths(
    kind: str, shape: tuple[int, ...], acceleration: float, shots: int | None, n_coils: int
) -> np.ndarray:
    """For (contrast, *grid) images."""
    n_contrasts, *grid = shape
    spokes = shots or 2 * max(grid) ** (len(grid) - 1) / acceleration
    _check_size("shots or coils", int(n_contrasts * n_coils * spokes * 2 * max(grid)))
    return contrast_trajectories(kind, tuple(grid), n_contrasts, acceleration, shots)


def _write(
    path: Path,
    name: str,
    values: np.ndarray,
    sizes: dict[str, int],
    geometry: Geometry,
    overwrite: bool,
) -> None:
    """In HDF5 the dataset is called `name`, so that nothing takes it for k-space."""
    values = values.reshape(tuple(sizes.values()))
    if output_kind(path) != "hdf5":
        write_kspace(path, values, list(sizes), geometry, overwrite=overwrite)
        return
    with hdf5.create_file(path, overwrite) as file:
        file[name] = values
        file[name].attrs["axes"] = ",".join(sizes)


def _phantom_images(
    matrix: tuple[int, ...], n_contrasts: int, n_slices: int, as_volume: bool
) -> np.ndarray:
    if (as_volume and len(matrix) == 2) or (n_slices > 1 and len(matrix) == 3):
        raise UsageError("a 3-D phantom takes --matrix NZ,NY,NX and no --slices")
    _check_size("slices or contrasts", n_slices * n_contrasts * math.prod(matrix))
    heights = (np.arange(n_slices) - n_slices // 2) * STACK_HEIGHT / n_slices
    return np.stack([phantom(matrix, n_contrasts, height) for height in heights])


def _read_images(
    paths: tuple[Path, ...], n_slices: int | None, as_volume: bool
) -> tuple[np.ndarray, Geometry]:
    """NIfTI's axes are x, y, slice and contrast."""
    volumes, places = [], []
    for path in paths:
        if detect(path) != "nifti":
            raise DataError(f"{path}: not a NIfTI image; give a .nii or .nii.gz file")
        stored = open_array(path)
        shape = (*stored.shape, 1, 1, 1)
        if min(shape[:2]) < 2 or math.prod(shape[4:]) > 1:
            raise DataError(f"{path}: its shape {stored.shape} is not x, y, slice, contrast")
        volumes.append(stored.read().reshape(shape[:4]).T)
        places.append(stored_geometry(stored.attributes, ("x", "y", "slice")))
        if volumes[-1].shape[1:] != volumes[0].shape[1:] or not same_place(places[-1], places[0]):
            raise DataError(f"{path}: lies on another grid than {paths[0]}; resample it first")
        if not np.isfinite(volumes[-1]).all():
            raise DataError(f"{path}: holds NaN or infinite values; set them to 0")
        if not 1 / MAX_VALUE < float(abs(volumes[-1]).max()) < MAX_VALUE:
            raise DataError(f"{path}: is blank, or too large or small for single precision")
    depth, geometry = volumes[0].shape[1], places[0]
    count = n_slices or depth
    if count > depth or (as_volume and count == 1):
        raise UsageError(
            f"{paths[0]}: has {depth} slices; ask for no more, and for 2 or more with --3d"
        )
    first = depth // 2 - count // 2
    if geometry.affine is not None:
        move = np.eye(4)
        move[2, 3] = first
        geometry = from_affine(geometry.affine @ move)
    chosen = np.concatenate([v[:, first : first + count] for v in volumes], dtype=np.complex64)
    return chosen[None] if as_volume else chosen.swapaxes(0, 1), geometry


def _check_size(what: str, n_samples: int) -> None:
    if n_samples > MAX_UNIT_SAMPLES:
        raise UsageError(
            f"that needs {n_samples:,} samples in memory, over the limit of "
            f"{MAX_UNIT_SAMPLES:,}; ask for fewer {what} or a smaller grid"
        )
