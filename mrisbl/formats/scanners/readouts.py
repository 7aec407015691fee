"""A raw file as a table with one row for each readout, whatever the vendor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Triple = tuple[float, float, float]  # z, y, x

ROW = np.dtype(
    [
        *[(role, bool) for role in ("image", "calibration", "noise", "reversed")],
        *[(offset, np.int32) for offset in ("line", "partition")],  # from the k-space centre
        *[(name, np.int32) for name in ("repetition", "frame", "slice", "echo", "set", "average")],
        *[(name, np.int32) for name in ("coils", "samples", "discard_pre", "discard_post")],
        ("centre_sample", np.int32),
        ("dwell", np.float32),  # microseconds
        ("position", np.float32, 3),  # of the image's centre, LPS millimetres
        ("directions", np.float32, (3, 3)),  # of the image's x, y and z
    ]
)
BLOCK_SAMPLES = 1 << 20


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
