"""mrisbl simulate: fully sampled k-space whose true image is known."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import file_option, parse_matrix

if TYPE_CHECKING:
    import numpy as np

    from mrisbl.scan import Geometry

DEFAULT_MATRIX = (256, 256)
DEFAULT_NOISE = 0.01  # of the 99th percentile of the image
STACK_HEIGHT = 0.8  # of the phantom's field of view, which is 2 high
MAX_UNIT_SAMPLES = 1 << 30
LARGEST = 1e30


@click.command()
@click.argument("images", nargs=-1, type=click.Path(path_type=Path))
@file_option("-o", "--output", required=True, help="A .h5, .cfl, .npy, .nii or .nii.gz file.")
@click.option(
    "--matrix",
    callback=parse_matrix,
    metavar="[NZ,]NY,NX",
    help="The phantom's grid; three sizes make it 3-D.  [default: 256,256]",
)
@click.option(
    "--contrasts", type=click.IntRange(1, 1024), help="The phantom's contrasts.  [default: 1]"
)
@click.option("--coils", type=click.IntRange(1, 1024), default=8, show_default=True)
@click.option(
    "--slices",
    type=click.IntRange(1, 8192),
    metavar="N",
    help="How many: of an image, the central N.  [default: 1 of the phantom, all of an image]",
)
@click.option("--3d", "as_volume", is_flag=True, help="Fourier-encode an image's third axis too.")
@click.option(
    "--noise",
    type=float,
    metavar="STD",
    help="Of a complex sample.  [default: 1% of the bright tissue]",
)
@click.option("--trajectory", "kind", type=click.Choice(["radial", "spiral"]), help="Needs .h5.")
@click.option(
    "-R",
    "--acceleration",
    type=click.FloatRange(1, 1000),
    help="Of the trajectory, at the edge of k-space.  [default: 1]",
)
@click.option("--shots", type=click.IntRange(1, 1 << 20), help="Spokes, or a spiral's interleaves.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@file_option("--save-truth", help="Also write the true image.")
@file_option("--save-maps", help="Also write the coil maps.")
@console.overwrite_option
@console.json_option
def simulate(
    images: tuple[Path, ...],
    output: Path,
    matrix: tuple[int, ...] | None,
    contrasts: int | None,
    coils: int,
    slices: int | None,
    as_volume: bool,
    noise: float | None,
    kind: str | None,
    acceleration: float | None,
    shots: int | None,
    seed: int,
    save_truth: Path | None,
    save_maps: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Make k-space from a brain phantom, or from NIfTI IMAGES, one for each contrast.

    \b
    Examples:
      mrisbl simulate --contrasts 3 -o kspace.h5 --save-truth truth.h5
      mrisbl simulate T1.nii.gz T2.nii.gz --slices 5 -o kspace.h5
      mrisbl simulate --trajectory radial --shots 64 -o radial.h5
    """
    import numpy as np

    from mrisbl.formats.kspace_writer import output_kind, write_scan
    from mrisbl.scan import ENCODED_AXES, Geometry, Index, Measurement, Scan
    from mrisbl.simulate.acquire import acquire
    from mrisbl.simulate.coils import coil_maps

    if noise is not None and not 0 <= noise < LARGEST:
        raise click.UsageError("--noise is a standard deviation: a finite number, 0 or more")
    if acceleration and math.isnan(acceleration):
        raise click.UsageError("-R takes a number from 1 to 1000")
    if (acceleration or shots) and not kind:
        raise click.UsageError("-R and --shots belong to --trajectory; on a grid use `mrisbl mask`")
    if kind == "radial" and acceleration and shots:
        raise click.UsageError("-R and --shots both set the number of spokes; give one")
    if kind and output_kind(output) != "hdf5":
        raise click.UsageError("only .h5 has a place for a trajectory; change -o")
    _check_outputs([path for path in (output, save_truth, save_maps) if path], overwrite)
    if images and (matrix or contrasts):
        raise click.UsageError(
            "images bring their own grid and contrasts; drop --matrix and --contrasts"
        )
    if images:
        truth, geometry = _read_images(images, slices, as_volume)
    else:
        truth = _phantom(matrix or DEFAULT_MATRIX, contrasts or 1, slices or 1, as_volume)
        geometry = Geometry()
    _check_size("coils", coils * truth[0].size)
    grid = dict(zip(ENCODED_AXES[2 - truth.ndim :], truth.shape[2:], strict=True))
    outer = {a: n for a, n in zip(("slice", "contrast"), truth.shape, strict=False) if n > 1}
    maps = coil_maps(coils, truth.shape[2:])
    level = DEFAULT_NOISE * float(np.percentile(abs(truth), 99)) if noise is None else noise

    paths = _paths(kind, truth.shape[1:], acceleration or 1, shots, coils) if kind else None

    def read(index: Index) -> Measurement:
        number = index[0] if index else 0
        rng = np.random.default_rng([seed, number])
        if paths is None:
            return Measurement(acquire(truth[number], maps, level, rng), np.ones(1, np.uint16))
        from mrisbl.simulate.trajectories import acquire_along

        pairs = zip(paths, truth[number], strict=True)
        kspace = np.stack([acquire_along(path, image * maps, level, rng) for path, image in pairs])
        return Measurement.along(paths, kspace, maps.shape[1:])

    sizes = {**outer, "coil": coils, **grid}
    if save_truth:
        _write(save_truth, "image", truth, outer | grid, geometry, overwrite)
    if save_maps:
        _write(save_maps, "maps", maps, {"coil": coils, **grid}, geometry, overwrite)
    scan = Scan(
        "simulated", sizes, read, geometry, shots=None if paths is None else paths.shape[1:3]
    )
    write_scan(output, scan, overwrite)
    sizes = scan.data_sizes
    if as_json:
        console.print_json({"path": str(output), "sizes": sizes, "noise_std": level})
    else:
        console.note(f"axes {','.join(sizes)} {tuple(sizes.values())}; noise {level:.4g}")
        click.echo(output)


def _check_outputs(paths: list[Path], overwrite: bool) -> None:
    from mrisbl.formats.files import check_writable
    from mrisbl.formats.kspace_writer import output_kind

    if len({path.resolve() for path in paths}) < len(paths):
        raise click.UsageError("-o, --save-truth and --save-maps each need a file of their own")
    for path in paths:
        output_kind(path)
        check_writable(path, overwrite)


def _check_size(what: str, n_samples: int) -> None:
    if n_samples > MAX_UNIT_SAMPLES:
        raise click.UsageError(
            f"that needs {n_samples:,} samples in memory, over the limit of "
            f"{MAX_UNIT_SAMPLES:,}; ask for fewer {what} or a smaller grid"
        )


def _paths(
    kind: str, shape: tuple[int, ...], acceleration: float, shots: int | None, n_coils: int
) -> np.ndarray:
    """For (contrast, *grid) images. Each contrast's shots lie between those of the others."""
    import numpy as np

    from mrisbl.simulate.trajectories import make_trajectory

    n_contrasts, *grid = shape
    spokes = shots or 2 * max(grid) ** (len(grid) - 1) / acceleration
    _check_size("shots or coils", int(n_contrasts * n_coils * spokes * 2 * max(grid)))
    turns = np.arange(n_contrasts) / n_contrasts
    return np.stack([make_trajectory(kind, tuple(grid), acceleration, shots, t) for t in turns])


def _phantom(
    matrix: tuple[int, ...], n_contrasts: int, n_slices: int, as_volume: bool
) -> np.ndarray:
    """(slice, contrast, *grid)."""
    import numpy as np

    from mrisbl.simulate.phantom import phantom

    if (as_volume and len(matrix) == 2) or (n_slices > 1 and len(matrix) == 3):
        raise click.UsageError("a 3-D phantom takes --matrix NZ,NY,NX and no --slices")
    _check_size("slices or contrasts", n_slices * n_contrasts * math.prod(matrix))
    heights = (np.arange(n_slices) - n_slices // 2) * STACK_HEIGHT / n_slices
    return np.stack([phantom(matrix, n_contrasts, height) for height in heights])


def _read_images(
    paths: tuple[Path, ...], n_slices: int | None, as_volume: bool
) -> tuple[np.ndarray, Geometry]:
    """(slice, contrast, *grid). NIfTI's axes are x, y, slice and contrast."""
    import numpy as np

    from mrisbl.errors import DataError
    from mrisbl.formats.arrays import open_array
    from mrisbl.formats.detect import detect
    from mrisbl.formats.geometry import from_affine, same_place, stored_geometry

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
        if not 1 / LARGEST < float(abs(volumes[-1]).max()) < LARGEST:
            raise DataError(f"{path}: is blank, or too large or small for single precision")
    depth, geometry = volumes[0].shape[1], places[0]
    count = n_slices or depth
    if count > depth or (as_volume and count == 1):
        raise click.UsageError(
            f"{paths[0]}: has {depth} slices; ask for no more, and for 2 or more with --3d"
        )
    first = depth // 2 - count // 2
    if geometry.affine is not None:
        move = np.eye(4)
        move[2, 3] = first
        geometry = from_affine(geometry.affine @ move)
    chosen = np.concatenate([v[:, first : first + count] for v in volumes], dtype=np.complex64)
    return chosen[None] if as_volume else chosen.swapaxes(0, 1), geometry


def _write(
    path: Path,
    name: str,
    values: np.ndarray,
    sizes: dict[str, int],
    geometry: Geometry,
    overwrite: bool,
) -> None:
    """In HDF5 the dataset is called `name`, so that nothing takes it for k-space."""
    from mrisbl.formats.containers import hdf5
    from mrisbl.formats.kspace_writer import output_kind, write_kspace

    values = values.reshape(tuple(sizes.values()))
    if output_kind(path) != "hdf5":
        write_kspace(path, values, list(sizes), geometry, overwrite=overwrite)
        return
    with hdf5.create_file(path, overwrite) as file:
        file[name] = values
        file[name].attrs["axes"] = ",".join(sizes)
