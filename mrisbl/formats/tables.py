"""Cases to classify: features and one of two labels each, from text or a file of arrays."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.arrays import list_arrays
from mrisbl.formats.delimited import read_cells
from mrisbl.formats.detect import detect
from mrisbl.formats.files import reading
from mrisbl.formats.limits import check_limit

MAX_FEATURES = 1 << 24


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
    cells = read_cells(path)
    column = len(cells.names) - 1 if label is None else cells.find(label)
    others = [index for index in range(len(cells.names)) if index != column]
    labels = _signs(cells.categories(column), f"column {cells.names[column]}")
    return LabelledTable(cells.numbers(others), labels)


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
    with path.open("rb") as file:
        names = [name for name, _, _ in scipy.io.whosmat(file)]
        variables = scipy.io.loadmat(file)
    found = {name: variables[name] for name in names if scipy.sparse.issparse(variables[name])}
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
