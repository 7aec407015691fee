"""A raw file as a table with one row for each readout, and what each readout is for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError

Triple = tuple[float, float, float]  # z, y, x

ROW = np.dtype(
    [
        *[(role, bool) for role in ("image", "calibration", "noise", "reversed")],
        *[
            (offset, np.int32) for offset in ("line", "partition")
        ],  # phase encoding; 0 is the centre
        *[(name, np.int32) for name in ("repetition", "frame", "slice", "echo", "set", "average")],
        *[(name, np.int32) for name in ("coils", "samples", "discard_pre", "discard_post")],
        ("centre_sample", np.int32),
        ("dwell", np.float32),  # microseconds
        ("position", np.float32, 3),  # of the image's centre, LPS millimetres
        ("directions", np.float32, (3, 3)),  # of the image's x, y and z
    ]
)
BLOCK_SAMPLES = 1 << 20
COUNTERS = ("repetition", "frame", "slice", "set", "echo", "partition", "line")


@dataclass(frozen=True)
class Encoding:
    matrix: tuple[int, int, int]  # z, y, x
    field_of_view: Triple  # millimetres; zeros where unknown
    kept: Triple  # the fraction of it that is not oversampling


@dataclass(frozen=True)
class Readouts:
    path: Path
    format: str
    table: np.ndarray  # of ROW
    # Rising rows of one shape, and a run of coils, to (row, coil, sample).
    fetch: Callable[[np.ndarray, slice], np.ndarray]
    encoding: Encoding
    calibration_mode: str  # "embedded", "interleaved", or anything else for a separate scan
    coil_labels: tuple[str, ...] = ()
    noise_bandwidth: float | None = None  # of the receiver's filter, relative to the sampling rate
    notes: tuple[str, ...] = ()
    is_cartesian: bool = True
    fetch_trajectory: Callable[[np.ndarray], np.ndarray] | None = None  # (row, axis, sample)


def unsupported(name: str) -> str:
    return f"{name} scans are not supported: they would reconstruct with ghosts or distortion"


def group_numbers(columns: list[np.ndarray]) -> np.ndarray:
    """Number the distinct combinations of values, in rising order."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if column.size and (span := int(column.max()) - int(column.min())):
            combined = numbers * (span + 1) + (column.astype(np.int64) - column.min())
            numbers = np.unique(combined, return_inverse=True)[1]
    return numbers


def groups(rows: np.ndarray, columns: list[np.ndarray]) -> list[np.ndarray]:
    """Split `rows` by the values that they have in `columns`, keeping their order."""
    numbers = group_numbers([column[rows] for column in columns])
    ordered = rows[np.argsort(numbers, kind="stable")]
    return np.split(ordered, np.cumsum(np.bincount(numbers))[:-1]) if rows.size else []


def occurrences(numbers: np.ndarray) -> np.ndarray:
    """For each entry, how many equal ones came before it."""
    order = np.argsort(numbers, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return ranks


def blocks(table: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Rows of one shape, in portions that are small enough to read at once."""
    size = max(1, BLOCK_SAMPLES // max(1, int(table["coils"][rows[0]]) * table["samples"][rows[0]]))
    return np.split(rows, range(size, len(rows), size))


def table_of(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    table = np.zeros(len(columns["image"]), ROW)
    with np.errstate(over="ignore", invalid="ignore"):  # users of a column check that it is finite
        for name, column in columns.items():
            table[name] = column
    return table


def settle_roles(table: np.ndarray, mode: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Drop readouts of other coils, and let embedded calibration (ACS) lines be image data."""
    if not table["image"].any():
        raise DataError("holds no imaging readouts; a noise scan goes to --noise-scan")
    table = table.copy()
    same_coils = table["coils"] == np.bincount(table["coils"][table["image"]]).argmax()
    for role in ("image", "calibration", "noise"):
        table[role] &= same_coils
    image, calibration, noise = table["image"], table["calibration"], table["noise"]
    tally = {
        "imaging": image & ~calibration,
        "imaging and calibration": image & calibration,
        "calibration": calibration & ~image,
        "noise": noise,
        "of other coils, left out": ~same_coils,
        "navigator or other, left out": same_coils & ~(image | calibration | noise),
    }
    note = "readouts: " + "; ".join(f"{n.sum()} {use}" for use, n in tally.items() if n.any())
    if mode == "interleaved":
        calibration |= image
    elif mode == "embedded" or not tally["calibration"].any():
        places = group_numbers([table[name] for name in COUNTERS])
        pictures = group_numbers([table[name] for name in COUNTERS[:-2]])
        image |= calibration & ~np.isin(places, places[image]) & np.isin(pictures, pictures[image])
        calibration[:] = False
    return table, (note,)


def number_contrasts(table: np.ndarray, repeats: str | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """The contrast of each imaging row in `table`: every set and echo is one."""
    earlier = occurrences(group_numbers([table[name] for name in (*COUNTERS, "average")]))
    notes = [f"the contrasts follow the {n} counter" for n in ("set", "echo") if np.ptp(table[n])]
    if repeats is None and np.count_nonzero(earlier == 1) > 0.9 * np.count_nonzero(earlier == 0):
        raise UsageError(
            f"its lines are repeated with identical counters ({np.count_nonzero(earlier)} "
            "duplicates); say what they are with --repeats contrasts or --repeats averages"
        )
    if earlier.any():
        use = repeats or "averages"
        notes.append(f"{np.count_nonzero(earlier)} duplicate readouts are taken as {use}")
    contrasts = group_numbers([table["set"], table["echo"], earlier * (repeats == "contrasts")])
    if np.ptp(table["average"]):
        notes.append("averages are weighted by their count")
    if table["reversed"].any():
        pictures = [contrasts, *(table[name] for name in (*COUNTERS[:3], "average"))]
        if any(np.ptp(table["reversed"][g] * 1) for g in groups(np.arange(len(table)), pictures)):
            raise DataError(unsupported("EPI (alternating readout)"))
        notes.append(f"{table['reversed'].sum()} reversed readouts are flipped")
    return contrasts, tuple(notes)


def calibration_rows(table: np.ndarray, rows: np.ndarray, unit: np.void, pool: bool) -> np.ndarray:
    """Of one slice's calibration `rows`, those that serve the imaging row `unit`."""
    for name in ("set", "echo") if pool else ("repetition", "frame", "set", "echo"):
        values = table[name][rows]
        is_own = name in ("repetition", "frame") and unit[name] in values
        rows = rows[values == (unit[name] if is_own else values.min())]
    return rows
