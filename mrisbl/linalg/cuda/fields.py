"""Kernels for fields of small matrices. A thread has one block of one pixel's matrix."""

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cuda.launch import Kernel, empty
from mrisbl.linalg.fields import SMALLEST_PIVOT

_invert = Kernel(
    "invert",
    ("a",),
    ("inverses", "roots"),
    """
    const long long first = item * SIZE * SIZE * PIXELS + pixel;
    float factor[SIZE][SIZE], root[SIZE][SIZE];  // a = factor factor', root = inverse(factor')
    for (int i = 0; i < SIZE; i++) {
        const float diagonal = a[first + (i * SIZE + i) * PIXELS];
        float pivot = diagonal;
        for (int j = 0; j < i; j++) {
            float rest = a[first + (i * SIZE + j) * PIXELS];
            for (int k = 0; k < j; k++) rest -= factor[i][k] * factor[j][k];
            factor[i][j] = rest * root[j][j];
            pivot -= factor[i][j] * factor[i][j];
        }
        root[i][i] = 1 / sqrtf(fmaxf(pivot, SMALLEST_PIVOT * diagonal));
        for (int j = 0; j < i; j++) {
            float total = 0;
            for (int k = j; k < i; k++) total += factor[i][k] * root[j][k];
            root[j][i] = -total * root[i][i];
            root[i][j] = 0;
        }
    }
    for (int i = 0; i < SIZE; i++)
        for (int j = 0; j < SIZE; j++) {
            float total = 0;
            for (int k = i > j ? i : j; k < SIZE; k++) total += root[i][k] * root[j][k];
            inverses[first + (i * SIZE + j) * PIXELS] = total;
            roots[first + (i * SIZE + j) * PIXELS] = root[i][j];
        }
    """,
)


def invert(a: Array) -> tuple[Array, Array]:
    (rows, size), results = a.shape[:2], (empty(a.shape, a), empty(a.shape, a))
    _invert(rows // size, a.shape[2:], a, *results, SIZE=size, SMALLEST_PIVOT=SMALLEST_PIVOT)
    return results
