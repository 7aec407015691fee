"""A caller's operators, data and noise levels, checked and given a first axis of tasks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from mrisbl.errors import DataError, UsageError
from mrisbl.linalg.matrices import Matrix, PerTask
from mrisbl.linalg.operator import Operator


def as_tasks(operator: Any, data: Any) -> tuple[Operator, np.ndarray, tuple[int, ...]]:
    """One operator, its data with a first axis of tasks, and that axis as the caller sees it."""
    if isinstance(operator, list | tuple) and operator and _is_operator(operator[0]):
        if len(operator) != len(data):
            raise UsageError(f"{len(operator)} operators need as many data arrays, not {len(data)}")
        operators, parts, counts = zip(*map(as_tasks, operator, data), strict=True)
        if any(counts):
            raise UsageError("each operator in a list takes the data of one task")
        joint = PerTask(operators)
        return joint, joint.pack(parts), (len(parts),)
    operator = operator if isinstance(operator, Operator) else Matrix(operator)
    data, shape = np.asarray(data), operator.output_shape
    if shape not in (data.shape, data.shape[1:]):
        raise UsageError(f"the data have shape {data.shape}; give {shape}, or tasks before that")
    if data.dtype.kind not in "biufc" or not data.size or not np.isfinite(data).all():
        raise DataError("the data must be finite numbers")
    stacked = data.reshape(-1, *shape).astype(np.result_type(data, np.float64))
    if not all(task.any() for task in stacked):
        raise DataError("the data of a task are all zero")
    return operator, stacked, data.shape[: -len(shape)]


def noise_variances(noise_std: ArrayLike, tasks: int) -> np.ndarray:
    levels = np.asarray(noise_std, float)
    if levels.shape not in ((), (tasks,)) or not np.all((levels > 0) & np.isfinite(levels)):
        raise UsageError("noise_std must be one positive number, or one for each task")
    return np.broadcast_to(levels**2, tasks)


def _is_operator(value: Any) -> bool:
    return isinstance(value, Operator | LinearOperator) or issparse(value) or np.ndim(value) == 2
