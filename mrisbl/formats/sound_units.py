"""Read a source's units masked and finite, and find one that the scan can be checked on."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import stack_axes
from mrisbl.formats.containers.stored import Origin
from mrisbl.formats.source import ALL_COILS, Source, keep_only, non_zero
from mrisbl.scan import Index, Measurement

PREVIEW_LINES, PREVIEW_UNITS = 1 << 11, 512


def checked_reader(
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


def sound_unit(source: Source, mask: np.ndarray | None, owners: Sequence[Origin]) -> Measurement:
    """The first sound unit from the middle on. A bad one may be left out by --slices."""
    stack = tuple(source.sizes[axis] for axis in stack_axes(source.sizes))
    n_units, few = math.prod(stack), few_coils(source)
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


def remembering(source: Source) -> Source:
    """Several checks look at one unit, and to read even one coil may take a pass over the file."""
    kept = functools.lru_cache(1)(lambda index, n_coils: source.read(index, slice(n_coils)))

    def read(index: Index, coils: slice) -> Measurement:
        unit = kept(index, coils.stop)
        return replace(unit, kspace=unit.kspace.copy())

    return replace(source, read=read)


def few_coils(source: Source) -> slice:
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
