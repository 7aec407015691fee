"""Several files as the contrasts of one problem."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import canonical
from mrisbl.formats.containers.stored import Origin
from mrisbl.formats.geometry import as_attributes, same_place
from mrisbl.formats.limits import check_sizes
from mrisbl.formats.source import Source
from mrisbl.scan import Index, Measurement


def join(paths: Sequence[Origin], sources: Sequence[Source]) -> Source:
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
