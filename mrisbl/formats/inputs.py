"""Open the user's files as one Scan."""

from collections.abc import Sequence

import numpy as np

from mrisbl.errors import UsageError, concerning
from mrisbl.formats import array_source
from mrisbl.formats.axes import grid_axes
from mrisbl.formats.centring import check_data_centre, check_mask_centre, peak_notes
from mrisbl.formats.containers.stored import Origin, Stored
from mrisbl.formats.detect import RAW_FORMATS, detect, locate
from mrisbl.formats.domains import has_whole_readouts, remove_oversampling, to_centred_kspace
from mrisbl.formats.files import reading
from mrisbl.formats.joint import join
from mrisbl.formats.maps import open_maps
from mrisbl.formats.masks import check_not_shifted, check_not_transposed, read_mask
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.parts import as_complex
from mrisbl.formats.residue import check_no_residue
from mrisbl.formats.scanners import fastmri, raw
from mrisbl.formats.shots import on_image_grid, shot_scan
from mrisbl.formats.sound_units import checked_reader, few_coils, remembering, sound_unit
from mrisbl.formats.source import ALL_COILS, Source, non_zero
from mrisbl.scan import Measurement, Scan

SCANNER_FORMATS = ("fastmri", *RAW_FORMATS)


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
    source = join(paths, sources)
    if source.trajectory:
        return _open_shots(source, owners, options)
    stored_readout, glimpse = source.sizes["x"], remembering(source)
    mask = read_mask(options.mask, source, options.mask_centre_in_corner) if options.mask else None
    if source.crop and source.crop[-1] < stored_readout:
        mask_length = 1 if mask is None else mask.shape[-1]
        if mask_length == source.crop[-1] or (
            mask_length == 1 and has_whole_readouts(sound_unit(glimpse, mask, owners).mask)
        ):
            source, glimpse = (remove_oversampling(s, source.crop[-1]) for s in (source, glimpse))
    if mask is not None:
        filled = non_zero(glimpse.read(source.middle, few_coils(source)).kspace)
        with concerning(options.mask):
            if source.sizes["y"] == source.sizes["x"]:
                check_not_transposed(mask, filled)
            check_not_shifted(mask, filled)
            if options.mask_centre_in_corner is None:
                check_mask_centre(mask, filled)
    preview = sound_unit(glimpse, mask, owners)
    magnitudes = np.abs(preview.kspace).max(1)
    for owner, magnitude in zip(owners, magnitudes, strict=True):
        with concerning(owner):
            if options.centre_in_corner is None and not options.coil_images:
                check_data_centre(magnitude)
            if mask is None:
                check_no_residue(magnitude)
    read_maps = open_maps(options.maps, source, stored_readout) if options.maps else None
    grid = tuple(source.sizes[axis] for axis in grid_axes(source.sizes))
    read = checked_reader(source, mask, owners, read_maps)
    scan = Scan(
        source.format,
        source.sizes,
        lambda index: read(index, ALL_COILS),
        source.geometry,
        None if source.crop == grid else source.crop,
        source.noise_covariance,
        source.notes + peak_notes(magnitudes.max(0)),
        read_coils=read,
    )
    return scan, preview


def _open_shots(
    source: Source, owners: Sequence[Origin], options: ReadOptions
) -> tuple[Scan, Measurement]:
    """A mask picks shots, or their samples. Coil maps lie on the image's grid."""
    mask = read_mask(options.mask, source, "none") if options.mask else None
    image = on_image_grid(source)
    read_maps = open_maps(options.maps, image, image.sizes["x"]) if options.maps else None
    scan = shot_scan(source, checked_reader(source, mask, owners, read_maps))
    sound_unit(source, mask, owners)  # or else the scan is refused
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
