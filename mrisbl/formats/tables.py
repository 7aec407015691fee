"""Cases to classify: features and one of two labels each, from text or a file of arrays."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import scipy.sparse

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import detect, list_arrays
from mrisbl.formats.containers import matlab
from mrisbl.formats.containers.text import DELIMITERS, as_number, check_decimal_marks, split_table
from mrisbl.formats.files import read_text, reading
from mrisbl.formats.limits import MAX_FEATURES, MAX_TABLE_BYTES, check_limit


@dataclass(frozen=True)
class LabelledTable:
    features: Any  # (case, feature): a NumPy array or a SciPy CSR array
    labels: np.ndarray  # +1 for the class that sorts last, else −1


def read_table(path: Path, label: str | None = None) -> LabelledTable:
    """`label` names the column or array of labels: by default the last column, or the vector."""
    kind = detect(path)
    with reading(path):
        if kind == "text":
            return _from_text(path, label)
        return _from_arrays(path, kind, label)


def _from_text(path: Path, label: str | None) -> LabelledTable:
    names, rows = _read_cases(path)
    matches = [n for n, name in enumerate(names) if label and name.casefold() == label.casefold()]
    if label and len(matches) != 1:
        raise UsageError(f"has {len(matches)} columns called '{label}'; check the header")
    column = matches[0] if label else len(names) - 1
    places: dict[str, str] = {}  # where each distinct feature first stands
    for line, row in rows.items():
        for number, (name, cell) in enumerate(zip(names, row, strict=True)):
            if not cell:
                raise DataError(f"line {line}, column {name} is empty; fill it in")
            if number != column and cell not in places:
                places[cell] = f"line {line}, column {name}"
    values = {cell: as_number(cell) for cell in places}
    if wrong := [cell for cell, value in values.items() if value is None]:
        raise DataError(
            f"{places[wrong[0]]} holds '{wrong[0][:20]}', which is no plain number; "
            "correct it, or remove the row or column"
        )
    check_decimal_marks(places)
    words = [normalize("NFC", row.pop(column).casefold()) for row in rows.values()]
    numbers = [as_number(word) for word in words]
    labels = _signs(np.array(words if None in numbers else numbers), f"column {names[column]}")
    return LabelledTable(
        np.array([[values[cell] for cell in row] for row in rows.values()]), labels
    )


def _read_cases(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    """The columns' names, and the rows by line. Titles, empty columns and row names go."""
    table = split_table(read_text(path, MAX_TABLE_BYTES, "replace"), DELIMITERS + " ")
    rows = {line: row for line, row in table.items() if any(row[1:]) or _has_number(row)}
    if len(rows) < 2:
        raise DataError("holds no table; give a row for each case, with its label last")
    width = statistics.mode(map(len, rows.values()))
    used = [n for n in range(width) if any(any(row[n : n + 1]) for row in rows.values())]
    for line, row in rows.items():
        if len(row) <= max(used, default=width) or any(row[width:]):
            raise DataError(f"line {line} has {len(row)} cells where most have {width}; correct it")
    first = next(iter(rows.values()))
    names = [first[n] for n in used]
    counted = [str(number) for number in range(len(names) + 1)]
    is_pandas_header = len(names) > 2 and names == counted[:-1]
    is_unique = sum(row[used[-1]].casefold() == names[-1].casefold() for row in rows.values()) == 1
    names_labels = is_unique and names[-1] and as_number(names[-1]) is None
    if _has_number(names[:-1]) and not (is_pandas_header or names_labels):
        return counted[1:], {line: [row[n] for n in used] for line, row in rows.items()}
    used = used if names[0] else used[1:]
    cases = {line: [row[n] for n in used] for line, row in rows.items() if row != first}
    return [first[n] or str(n + 1) for n in used], cases


def _has_number(cells: list[str]) -> bool:
    return any(as_number(cell) is not None for cell in cells)


def _from_arrays(path: Path, kind: str, label: str | None) -> LabelledTable:
    stored = list_arrays(path, kind)
    sparse = _sparse_variables(path) if kind == "matlab5" else {}
    shapes = {name: array.shape for name, array in (stored | sparse).items()}
    vectors = [name for name in stored if math.prod(shapes[name]) == max((2, *shapes[name]))]
    vectors = [name for name in vectors if label in (None, name)]
    if len(vectors) != 1:
        held = ", ".join(shapes) or "no array"
        raise UsageError(f"cannot tell the labels; name a vector with --label (it holds {held})")
    labels = stored[vectors[0]].read().ravel()
    matrices = [n for n, s in shapes.items() if len(s) == 2 and min(s) > 1 and labels.size in s]
    if len(matrices) != 1:
        raise DataError(
            f"holds {len(matrices)} matrices that fit the {labels.size:,} labels; keep one, "
            "and save a sparse one with MATLAB's -v7"
        )
    name = matrices[0]
    features: Any = sparse[name] if name in sparse else stored[name].read()
    features = features if features.shape[0] == labels.size else features.T
    check_limit("features", features.shape[1], MAX_FEATURES)
    for values in (features.data if name in sparse else features, labels):
        if values.dtype.kind == "c" or not np.isfinite(values).all():
            raise DataError("has complex or missing values; remove those cases or fill them in")
    features = scipy.sparse.csr_array(features) if name in sparse else features
    return LabelledTable(features.astype(np.float64), _signs(labels, vectors[0]))


def _sparse_variables(path: Path) -> dict[str, scipy.sparse.csc_array]:
    variables = matlab.read_variables(path)
    found = {name: value for name, value in variables.items() if scipy.sparse.issparse(value)}
    for matrix in found.values():
        matrix.check_format()  # SciPy trusts the indices otherwise
    return found


def _signs(labels: np.ndarray, source: str) -> np.ndarray:
    classes, index = np.unique(labels, return_inverse=True)
    if len(classes) != 2:
        raise DataError(
            f"{source} must hold two classes, not {len(classes):,}; "
            "correct it, or name the labels with --label"
        )
    return 2.0 * index - 1
