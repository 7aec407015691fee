"""Stacks of stars and spirals: shots in a plane, repeated for each Cartesian partition.

Both functions take a Source whose last stack axis, `slice`, still counts the partitions.
"""

import functools
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.source import ALL_COILS, Points, Source, as_samples
from mrisbl.scan import Index, Measurement


def as_slices(source: Source, points: Points) -> Source:
    """Transform along z, which leaves a 2-D problem for each slice. The noise keeps its level."""
    n_partitions = source.sizes["slice"]
    advice = f"solve it as one volume, with --matrix {n_partitions},NY,NX"

    @functools.lru_cache(1)
    def transformed(outer: Index) -> np.ndarray:
        from mrisbl.linalg.fft import to_image

        indices = [(*outer, z) for z in range(n_partitions)]
        path = points(indices[0])
        if any(not np.array_equal(points(index), path) for index in indices[1:]):
            raise DataError(f"its trajectory changes with the partition; {advice}")
        kspace = np.stack([source.read(index, ALL_COILS).kspace for index in indices])
        measured = kspace.any((2, 4))  # (z, contrast, shot)
        if lacking := np.count_nonzero((measured != measured.any(0)).any((1, 2))):
            raise DataError(f"{lacking} of its {n_partitions} partitions lack shots; {advice}")
        return to_image(kspace, [0])

    def read(index: Index, coils: slice) -> Measurement:
        kspace = as_samples(transformed(index[:-1])[index[-1], :, coils].copy())
        return Measurement(kspace, np.ones(kspace[:, 0].shape, np.uint16))

    transformed(source.middle[:-1])
    note = f"the {n_partitions} partitions are transformed along z, and solved as slices"
    return replace(source, read=read, notes=(*source.notes, note))


def as_volume(
    source: Source, points: Points, matrix: tuple[int, ...], z_unit: float
) -> tuple[Source, Points]:
    """Line up the shots of all partitions, and give each its kz in steps of `z_unit`."""
    sizes = dict(source.sizes)
    n_partitions = sizes.pop("slice")
    if matrix[0] != n_partitions:
        raise UsageError(f"has {n_partitions} partitions; give --matrix {n_partitions},NY,NX")
    sizes["y"] *= n_partitions

    def read(index: Index, coils: slice) -> Measurement:
        partitions = [source.read((*index, z), coils).kspace for z in range(n_partitions)]
        kspace = np.concatenate(partitions, axis=2)
        return Measurement(kspace, np.ones(kspace[:, 0].shape, np.uint16))

    def with_kz(index: Index, z: int) -> np.ndarray:
        path, kz = points((*index, z)), (z - n_partitions // 2) / n_partitions / z_unit
        if path.shape[-1] == 3 and path[..., 0].any():
            return path
        return np.insert(path[..., -2:].astype(float), 0, kz, axis=-1)

    def all_points(index: Index) -> np.ndarray:
        return np.concatenate([with_kz(index, z) for z in range(n_partitions)], axis=1)

    stored_axes = {old: new for old, new in source.stored_axes.items() if new != "slice"}
    return replace(source, sizes=sizes, read=read, stored_axes=stored_axes), all_points
