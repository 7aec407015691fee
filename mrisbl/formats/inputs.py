"""Open the user's files as one Scan: read, join, mask and check them."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats import array_source
from mrisbl.formats.arrays import RAW_FORMATS, detect, locate
from mrisbl.formats.axes import canonical, grid_axes, split_names, stack_axes
from mrisbl.formats.checks import check_kspace, check_mask_centre, check_mask_fits, peak_notes
from mrisbl.formats.containers.stored import Origin, Stored
from mrisbl.formats.domains import has_whole_readouts, remove_oversampling, to_centred_kspace
from mrisbl.formats.files import reading
from mrisbl.formats.geometry import as_attributes, same_place
from mrisbl.formats.limits import check_sizes
from mrisbl.formats.maps import open_maps
from mrisbl.formats.masks import read_mask
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.parts import as_complex
from mrisbl.formats.scanners import fastmri, raw
from mrisbl.formats.source import ALL_COILS, Source, keep_only, non_zero
from mrisbl.formats.trajectory import on_image_grid, shot_scan
from mrisbl.scan import Index, Measurement, Scan

SCANNER_FORMATS = ("fastmri", *RAW_FORMATS)
PREVIEW_LINES, PREVIEW_UNITS = 1 << 11, 512


def open_scan(paths: Sequence[Origin], options: ReadOptions) -> Scan:
    """Several paths are the contrasts of one joint problem."""
    return open_with_preview(paths, options)[0]


def open_with_preview(paths: Sequence[Origin], options: ReadOptions) -> tuple[Scan, Measurement]:
    """Also give the first few coils of a central unit, on which the scan was checked."""
    if len(paths) > 1 and (options.phase or options.imaginary):
        raise UsageError("--phase and --imaginary complete one input; `mrisbl convert` each pair")
    sources = [_open_source(path, options) for path in paths]
    owners = [
        path
        for path, source in zip(paths, sources, strict=True)
        for _ in range(source.sizes.get("contrast", 1))
    ]
    source = _join(paths, sources)
    if source.trajectory:
        return _open_shots(source, owners, options)
    stored_readout, glimpse = source.sizes["x"], _remembering(source)
    mask = read_mask(options.mask, source, options.mask_centre_in_corner) if options.mask else None
    if source.crop and source.crop[-1] < stored_readout:
        mask_length = 1 if mask is None else mask.shape[-1]
        if mask_length == source.crop[-1] or (
            mask_length == 1 and has_whole_readouts(_sound_unit(glimpse, mask, owners).mask)
        ):
            source, glimpse = (remove_oversampling(s, source.crop[-1]) for s in (source, glimpse))
    if mask is not None:
        filled = non_zero(glimpse.read(source.middle, _few_coils(source)).kspace)
        with concerning(options.mask):
            check_mask_fits(mask, filled)
            if options.mask_centre_in_corner is None:
                check_mask_centre(mask, filled)
    preview = _sound_unit(glimpse, mask, owners)
    notes = peak_notes(np.abs(preview.kspace).max((0, 1)))
    for owner, kspace in zip(owners, preview.kspace, strict=True):
        with concerning(owner):
            notes += check_kspace(kspace, options, _shot_advice(sources[0], options))
    read_maps = open_maps(options.maps, source, stored_readout) if options.maps else None
    grid = tuple(source.sizes[axis] for axis in grid_axes(source.sizes))
    read = _checked_reader(source, mask, owners, read_maps)
    scan = Scan(
        source.format,
        source.sizes,
        lambda index: read(index, ALL_COILS),
        source.geometry,
        None if source.crop == grid else source.crop,
        source.noise_covariance,
        source.notes + tuple(dict.fromkeys(notes)),
        read_coils=read,
    )
    return scan, preview


def _shot_advice(source: Source, options: ReadOptions) -> str:
    """How to read the input as shots, with the fields {y} and {x} for those axes' new names."""
    if source.format in ("ISMRMRD", "Siemens"):
        return "convert it to ISMRMRD with its trajectory"
    stored = split_names(options.axes) if options.axes else source.stored_axes
    fields = {old: f"{{{new}}}" for old, new in source.stored_axes.items() if new in ("y", "x")}
    axes = f"--axes {','.join(fields.get(axis, axis) for axis in stored)} "
    return (
        f"add {axes * (source.format != 'BART')}--trajectory FILE --trajectory-units UNITS "
        "--matrix NY,NX"
    )


def _open_shots(
    source: Source, owners: Sequence[Origin], options: ReadOptions
) -> tuple[Scan, Measurement]:
    """A mask picks shots, or their samples. Coil maps lie on the image's grid."""
    mask = read_mask(options.mask, source, "none") if options.mask else None
    image = on_image_grid(source)
    read_maps = open_maps(options.maps, image, image.sizes["x"]) if options.maps else None
    scan = shot_scan(source, _checked_reader(source, mask, owners, read_maps))
    _sound_unit(source, mask, owners)  # or else the scan is refused
    with concerning(owners[0]):
        return scan, scan.read(source.middle)


def _open_source(path: Origin, options: ReadOptions) -> Source:
    if isinstance(path, Stored):
        with concerning(path):
            stored, axes, _ = as_complex(path, options)
            return to_centred_kspace(
                array_source.from_array("array", stored, axes, {}, (), options), options
            )
    path = locate(path)
    kind = detect(path)
    with reading(path):
        if kind in RAW_FORMATS:
            source = raw.open_source(path, options)
        elif options.noise_scan or options.repeats:
            raise UsageError("--noise-scan and --repeats are for ISMRMRD and Siemens inputs")
        elif kind == "fastmri":
            source = fastmri.open_source(path, options)
        else:
            source = array_source.open_source(path, kind, options)
        return to_centred_kspace(source, options)


def _join(paths: Sequence[Origin], sources: Sequence[Source]) -> Source:
    """Several files as the contrasts of one problem."""
    first = sources[0]
    if len(sources) == 1:
        return first
    placed_path, placed = max(
        zip(paths, sources, strict=True), key=lambda pair: len(as_attributes(pair[1].geometry))
    )
    for path, source in zip(paths, sources, strict=True):
        if _layout(source) != _layout(first):
            raise DataError(
                f"{path}: has {_layout(source)}, but {paths[0]} has {_layout(first)}; "
                "joint inputs must share one grid, so reconstruct them apart"
            )
        if not same_place(source.geometry, placed.geometry):
            raise DataError(
                f"{path}: its voxels lie elsewhere than those of {placed_path}; "
                "joint inputs must share one grid, so reconstruct them apart"
            )
    n_contrasts = sum(source.sizes.get("contrast", 1) for source in sources)
    sizes = canonical({**first.sizes, "contrast": n_contrasts})
    check_sizes({a: n for a, n in sizes.items() if not (first.trajectory and a in "yx")})

    def read(index: Index, coils: slice) -> Measurement:
        units = [source.read(index, coils) for source in sources]
        return Measurement(
            np.concatenate([unit.kspace for unit in units]),
            np.concatenate([unit.counts for unit in units]),
            next((unit.calibration for unit in units if unit.calibration is not None), None),
        )

    def read_trajectory(index: Index) -> np.ndarray:
        return np.concatenate([s.trajectory.read(index) for s in sources if s.trajectory])

    notes = dict.fromkeys(note for source in sources for note in source.notes)
    known = [s.noise_covariance for s in sources if s.noise_covariance is not None]
    if 0 < len(known) < len(sources):
        notes["only some inputs have a noise scan, so none is used"] = None
    return replace(
        first,
        format=", ".join(dict.fromkeys(source.format for source in sources)),
        sizes=sizes,
        read=read,
        geometry=placed.geometry,
        noise_covariance=np.concatenate(known) if len(known) == len(sources) else None,
        notes=tuple(notes),
        trajectory=first.trajectory and replace(first.trajectory, read=read_trajectory),
    )


def _layout(source: Source) -> str:
    sizes = canonical({"coil": 1, **source.sizes})
    text = ", ".join(f"{axis} {size}" for axis, size in sizes.items() if axis != "contrast")
    if source.trajectory:
        text += f" as shots and samples for the matrix {source.trajectory.matrix}"
    return f"{text}, cropped to {source.crop}" if source.crop else text


def _checked_reader(
    source: Source,
    mask: np.ndarray | None,
    owners: Sequence[Origin],
    read_maps: Callable[[Index, slice], np.ndarray] | None,
) -> Callable[[Index, slice], Measurement]:
    def read(index: Index, coils: slice) -> Measurement:
        unit = _masked(source.read(index, coils), mask)
        _check_finite(unit, index, source, owners)
        maps = read_maps(index, coils) if read_maps else None
        return Measurement(unit.kspace, unit.counts, unit.calibration, maps)

    return read


def _sound_unit(source: Source, mask: np.ndarray | None, owners: Sequence[Origin]) -> Measurement:
    """The first sound unit from the middle on. A bad one may be left out by --slices."""
    stack = tuple(source.sizes[axis] for axis in stack_axes(source.sizes))
    n_units, few = math.prod(stack), _few_coils(source)
    middle = int(np.ravel_multi_index(source.middle, stack)) if stack else 0
    failure = None
    step = math.ceil(n_units / PREVIEW_UNITS)
    for number in range(middle, middle + n_units, step):
        index = tuple(map(int, np.unravel_index(number % n_units, stack)))
        unit = _masked(source.read(index, few), mask)
        if few.stop < source.sizes.get("coil", 1) and not unit.counts.any():
            unit = _masked(source.read(index, ALL_COILS), mask)
        try:
            _check_finite(unit, index, source, owners)
        except DataError as error:
            failure = failure or error
        else:
            if unit.counts.any():
                return unit
    where = "every sample" + " inside the mask" * (mask is not None)
    where += f" of one slice in {step}" * (step > 1)
    raise failure or DataError(
        f"{owners[0]}: {where} is zero in single precision, so nothing was measured"
    )


def _remembering(source: Source) -> Source:
    """Several checks look at one unit, and to read even one coil may take a pass over the file."""
    kept = functools.lru_cache(1)(lambda index, n_coils: source.read(index, slice(n_coils)))

    def read(index: Index, coils: slice) -> Measurement:
        unit = kept(index, coils.stop)
        return replace(unit, kspace=unit.kspace.copy())

    return replace(source, read=read)


def _few_coils(source: Source) -> slice:
    each = math.prod(source.sizes.get(axis, 1) for axis in ("contrast", "z", "y"))
    return slice(max(1, PREVIEW_LINES // each))


def _masked(unit: Measurement, mask: np.ndarray | None) -> Measurement:
    allowed = unit.mask if mask is None else unit.mask & mask
    if not allowed.all():
        keep_only(unit.kspace, allowed)
    return Measurement(unit.kspace, unit.counts * non_zero(unit.kspace), unit.calibration)


def _check_finite(
    unit: Measurement, index: Index, source: Source, owners: Sequence[Origin]
) -> None:
    where = "".join(f" {a} {n}" for a, n in zip(stack_axes(source.sizes), index, strict=True))
    for owner, kspace in zip(owners, unit.kspace, strict=True):
        if not np.isfinite(kspace.view(np.float32)).all():
            raise DataError(
                f"{owner}:{where} has NaN, infinity or values over 3e38 in its measured samples; "
                "set them to 0, leave them out with --mask, or rescale the data"
            )
    if unit.calibration is not None and not np.isfinite(unit.calibration).all():
        raise DataError(f"{owners[0]}:{where} has NaN or infinite values in its calibration scan")
