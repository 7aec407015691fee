"""Bring data that are stored in another domain, or about another centre, to centred k-space."""

from dataclasses import replace

import numpy as np

from mrisbl.errors import UsageError
from mrisbl.formats.axes import chosen_axes, grid_axes
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.source import Source, as_samples, keep_only, non_zero
from mrisbl.formats.trajectory import check_options
from mrisbl.linalg.arrays import central, spatial_axes
from mrisbl.scan import Index, Measurement


def to_centred_kspace(source: Source, options: ReadOptions) -> Source:
    check_options(options, is_cartesian=source.trajectory is None)
    grid = grid_axes(source.sizes)
    if options.coil_images and options.readout_transformed:
        raise UsageError("--coil-images already covers the readout; drop --readout-transformed")
    if options.readout_transformed and source.stored_axes.get("x") != "x":
        raise UsageError("--readout-transformed needs an x axis longer than 1; check --axes")
    in_image = spatial_axes(len(grid) if options.coil_images else options.readout_transformed)
    corner = chosen_axes(options.centre_in_corner, source.sizes)
    shifted = chosen_axes(options.origin_in_corner, source.sizes)
    if set(corner) & set(in_image):
        raise UsageError("--centre-in-corner names an axis in image space; use --origin-in-corner")
    notes = tuple(
        f"{what} along {','.join(grid[axis] for axis in axes)}"
        for what, axes in (
            ("the data are in image space", in_image),
            ("the k-space centre is moved from the corner", corner),
            ("the image origin is moved from the corner", shifted),
        )
        if axes
    )
    if not notes:
        return source

    def convert(data: np.ndarray) -> np.ndarray:
        from mrisbl.linalg.fft import to_kspace

        if corner:
            data = np.fft.fftshift(data, corner)
        if in_image:
            data = to_kspace(data, in_image)
        for axis in shifted:
            size = data.shape[axis]
            ramp = np.exp(-2j * np.pi * (np.arange(size) - size // 2) * (size // 2) / size)
            with np.errstate(invalid="ignore", over="ignore"):
                data *= ramp.reshape(-1, *[1] * (-1 - axis)).astype(np.complex64)
        return as_samples(data)

    def read(index: Index, coils: slice) -> Measurement:
        unit = source.read(index, coils)
        counts = np.fft.fftshift(unit.counts, corner) if corner else unit.counts
        calibration = None if unit.calibration is None else convert(unit.calibration)
        return Measurement(convert(unit.kspace), counts, calibration)

    return replace(source, read=read, notes=source.notes + notes)


def has_whole_readouts(sampled: np.ndarray) -> bool:
    """Whether each line is one unbroken run, as removing the oversampling needs."""
    return bool((np.diff(sampled, axis=-1, prepend=False, append=False).sum(-1) <= 2).all())


def remove_oversampling(source: Source, length: int) -> Source:
    """Keep the central `length` pixels along x. The image and the noise keep their scale."""
    stored = source.sizes["x"]
    nearest = stored // 2 + np.round((np.arange(length) - length // 2) * stored / length)
    nearest = nearest.astype(int).clip(0, stored - 1)

    def shorten(kspace: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from mrisbl.linalg.fft import to_image, to_kspace

        counts = counts * non_zero(kspace)
        lines = counts.any(-1).nonzero()
        image = to_image(np.moveaxis(kspace, 1, 0)[:, *lines], [-1])
        short = np.zeros((*kspace.shape[:-1], length), np.complex64)
        np.moveaxis(short, 1, 0)[:, *lines] = to_kspace(image[central((stored,), (length,))], [-1])
        counts = counts[..., nearest]
        keep_only(short, counts > 0)
        return short, counts

    def read(index: Index, coils: slice) -> Measurement:
        unit = source.read(index, coils)
        calibration = unit.calibration
        if calibration is not None:
            calibration = shorten(calibration[None], np.ones(1, np.uint16))[0][0]
        return Measurement(*shorten(unit.kspace, unit.counts), calibration)

    note = f"readout oversampling removed: {stored} samples become {length}"
    sizes = {**source.sizes, "x": length}
    return replace(source, sizes=sizes, read=read, notes=(*source.notes, note))
