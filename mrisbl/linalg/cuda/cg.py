"""The step lengths of conjugate gradients, in one launch."""

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cuda.launch import Kernel, empty

_ratio = Kernel(
    "ratio",
    ("numerator", "denominator"),
    ("out",),
    "out[thread] = denominator[thread] > 0 ? numerator[thread] / denominator[thread] : 0;",
)


def ratio(numerator: Array, denominator: Array) -> Array:
    out = empty(numerator.shape, numerator)
    _ratio(1, out.shape, numerator, denominator, out)
    return out
