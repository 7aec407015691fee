"""MATLAB files up to version 7. The format allows no partial reads."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from mrisbl.formats.containers.stored import Stored, in_memory
from mrisbl.formats.limits import check_backed


def list_arrays(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for _, shape, kind in scipy.io.whosmat(file):
            if kind != "sparse":
                check_backed(math.prod(shape), path.stat().st_size)
        variables = scipy.io.loadmat(file)
    return {
        name: in_memory(path, name, values)
        for variable, content in variables.items()
        if not variable.startswith("__")
        for name, values in _numeric_parts(variable, content)
    }


def _numeric_parts(name: str, content: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in a variable, named as MATLAB would index them."""
    if not isinstance(content, np.ndarray):
        return
    if content.dtype.kind in "biufc":
        yield name, content
    elif content.dtype.names:
        for number, item in enumerate(content.ravel("F"), 1):
            prefix = name if content.size == 1 else f"{name}({number})"
            for field in content.dtype.names:
                yield from _numeric_parts(f"{prefix}.{field}", item[field])
    elif content.dtype.kind == "O":
        for number, item in enumerate(content.ravel("F"), 1):
            yield from _numeric_parts(f"{name}{{{number}}}", item)
