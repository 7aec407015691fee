"""Complex data that are stored as real numbers: parts on an axis, or in two files."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import open_array
from mrisbl.formats.axes import COIL_PARTS, PARTS, Axes, name_axes, shape_text, split_names
from mrisbl.formats.containers.stored import Key, Stored, join_parts
from mrisbl.formats.files import reading
from mrisbl.formats.options import ReadOptions

COMPLEX = np.dtype(np.complex64)
ROUNDING = 1e-3


def as_complex(stored: Stored, options: ReadOptions) -> tuple[Stored, Axes, tuple[str, ...]]:
    """A complex array, its axes, and notes on how it was put together."""
    imaginary = options.imaginary or bids_partner(stored.path, "real", "imag")
    phase = options.phase or bids_partner(stored.path, "mag", "phase")
    names = split_names(options.axes) if options.axes else stored.axes or ()
    has_parts = bool({PARTS, COIL_PARTS} & set(names))
    ways = stored.is_complex + has_parts + bool(imaginary) + bool(phase)
    if ways > 1:
        raise UsageError(
            f"--imaginary, --phase and a '{PARTS}' axis each complete real-valued data; "
            "use one of them at most, and none for complex data"
        )
    if not ways and not options.coil_images:
        raise DataError(
            f"'{stored.name}' {shape_text(stored.shape)} is real-valued, but k-space is complex; "
            f"call an axis of real and imaginary parts '{PARTS}' in --axes, or add --imaginary "
            "FILE or --phase FILE; for images add --coil-images"
        )
    axes = name_axes(stored.shape, stored.axes, options.axes)
    if has_parts:
        return *_from_axis(stored, axes), ()
    if imaginary:
        other = _partner(stored, imaginary)
        joined = replace(
            stored, dtype=COMPLEX, fetch=lambda key: join_parts(stored.read(key), other.read(key))
        )
        return joined, axes, ("the imaginary part comes from a second file",)
    if phase:
        joined = _from_phase(stored, _partner(stored, phase), options.phase_range)
        return joined, axes, ("the phase comes from a second file",)
    return stored, axes, ()


def bids_partner(path: Path, part: str, other: str) -> Path | None:
    partner = path.with_name(re.sub(rf"(?<=_part-){part}(?=[_.])", other, path.name))
    return partner if partner != path and partner.is_file() else None


def _partner(stored: Stored, path: Path) -> Stored:
    other = open_array(path)
    if other.shape != stored.shape or other.is_complex:
        raise DataError(f"{path} must be real-valued and of shape {shape_text(stored.shape)} too")
    return other


def _from_axis(stored: Stored, axes: Axes) -> tuple[Stored, Axes]:
    """Even entries are real parts and odd ones imaginary. A plain `complex` axis shrinks to 1."""
    at = axes.index(PARTS if PARTS in axes else COIL_PARTS)
    pairs, odd = divmod(stored.shape[at], 2)
    if odd or (PARTS in axes and pairs != 1):
        raise UsageError(f"the axis '{axes[at]}' cannot be {stored.shape[at]} long; check --axes")

    def fetch(key: Key) -> np.ndarray:
        values = stored.read((*key[:at], slice(None), *key[at + 1 :]))
        before = [entry for entry in key[:at] if isinstance(entry, slice)]
        values = np.moveaxis(values, len(before), 0)
        joined = join_parts(values[::2][key[at]], values[1::2][key[at]])
        return np.moveaxis(joined, 0, len(before))

    shape = (*stored.shape[:at], pairs, *stored.shape[at + 1 :])
    names = (*axes[:at], None if PARTS in axes else "coil", *axes[at + 1 :])
    return replace(stored, shape=shape, dtype=COMPLEX, fetch=fetch), names


def _from_phase(magnitude: Stored, phase: Stored, limits: tuple[float, float] | None) -> Stored:
    low, high = limits or _radians(phase)
    if not -np.inf < low < high < np.inf:
        raise UsageError("--phase-range takes the lower value, then the higher")

    def fetch(key: Key) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            turns = (phase.read(key).astype(float) - low) / (high - low) - 0.5
            return magnitude.read(key) * np.exp(2j * np.pi * turns)

    return replace(magnitude, dtype=COMPLEX, fetch=fetch)


def _radians(phase: Stored) -> tuple[float, float]:
    """Accept radians if a BIDS sidecar says so, or else if the values span one turn."""
    sidecar = phase.path.with_name(phase.path.name.partition(".")[0] + ".json")
    with reading(sidecar):
        units = json.loads(sidecar.read_bytes()).get("Units") if sidecar.is_file() else None
    if units == "rad":
        return -np.pi, np.pi
    low, high = np.inf, -np.inf
    for last in range(phase.shape[-1]):
        part = phase.read((*[slice(None)] * (len(phase.shape) - 1), last)).astype(float)
        low, high = (
            np.fmin.reduce(part, None, initial=low),
            np.fmax.reduce(part, None, initial=high),
        )
    if units is None and 1.8 * np.pi < high - low < 2 * np.pi + ROUNDING:
        return -np.pi, np.pi
    raise UsageError(
        f"the phase in {phase.path} runs from {low:.6g} to {high:.6g}, so its unit is unknown; "
        "give the values that mean -pi and pi, such as "
        f"--phase-range {low:.6g} {high:.6g} if it wraps"
    )
