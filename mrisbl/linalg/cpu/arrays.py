"""The update that conjugate gradients make several times a step, without a temporary."""

import math

import numpy as np

from mrisbl.linalg.cpu.lines import kernel


def add_scaled(total: np.ndarray, factors: np.ndarray, x: np.ndarray) -> np.ndarray:
    total, x = np.ascontiguousarray(total), np.ascontiguousarray(x, total.dtype)
    rows = (math.prod(total.shape[: -factors.ndim]), len(factors), -1)
    parts = (array.view(np.float32).reshape(rows) for array in (total, x))
    _add_scaled(*parts, factors.ravel())
    return total


@kernel
def _add_scaled(total: np.ndarray, x: np.ndarray, factors: np.ndarray) -> None:
    for i in range(len(total)):
        for j in range(len(factors)):
            factor = np.float32(factors[j])
            for k in range(total.shape[2]):
                total[i, j, k] += factor * x[i, j, k]
