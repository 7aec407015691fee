"""Inner products. CuPy's own reduction would give a whole row to one block of threads."""

from mrisbl.linalg.arrays import Array, components
from mrisbl.linalg.cuda.launch import Kernel, empty

PARTIAL_SUMS = 8192

_inner = Kernel(
    "partial_inner",
    ("a", "b"),
    ("sums",),
    """
    float total = 0;
    for (long long k = pixel; k < LENGTH; k += PIXELS)
        total += a[item * LENGTH + k] * b[item * LENGTH + k];
    sums[thread] = total;
    """,
)


def inner(a: Array, b: Array) -> Array:
    rows = a.shape[0]
    sums = empty((rows, PARTIAL_SUMS), a, "f")
    _inner(rows, (PARTIAL_SUMS,), a, b, sums, LENGTH=components(a) * a.size // rows)
    return sums.sum(axis=1)
