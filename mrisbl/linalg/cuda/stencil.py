"""Periodic filters. One kernel serves all: it takes INPUTS bands to OUTPUTS, one of them 1."""

import math
from typing import Any

import numpy as np

from mrisbl.linalg.arrays import Array, components
from mrisbl.linalg.cuda.launch import Kernel, empty

# Neighbouring pixels of `x` lie PARTS floats apart.
APPLY_TAPS = """
__device__ inline void apply_taps(const float* x, int pixel, float* out) {
    for (int o = 0; o < OUTPUTS; o++) out[o] = 0;
    for (int tap = 0; tap < N_TAPS; tap++) {
        int source = 0, stride = 1;
        for (int axis = NDIM - 1; axis >= 0; axis--) {
            const int n = GRID[axis], shift = OFFSETS[tap * NDIM + axis] % n + n;
            source += (pixel / stride + shift) % n * stride;
            stride *= n;
        }
        for (int i = 0; i < INPUTS; i++)
            for (int o = 0; o < OUTPUTS; o++)
                out[o] += TAPS[(o * INPUTS + i) * N_TAPS + tap] * x[(i * PIXELS + source) * PARTS];
    }
}
"""

_filter = Kernel(
    "filter",
    ("x",),
    ("out",),
    """
    for (int part = 0; part < PARTS; part++) {
        float bands[OUTPUTS];
        apply_taps(x + item * INPUTS * PIXELS * PARTS + part, pixel, bands);
        for (int o = 0; o < OUTPUTS; o++)
            out[((item * OUTPUTS + o) * PIXELS + pixel) * PARTS + part] = bands[o];
    }
    """,
    APPLY_TAPS,
)


def tap_constants(x: Array, offsets: np.ndarray, taps: np.ndarray, inputs: int) -> dict[str, Any]:
    return {
        "OFFSETS": tuple(offsets.ravel().tolist()),
        "TAPS": tuple(taps.astype(float).ravel().tolist()),
        "N_TAPS": len(offsets),
        "INPUTS": inputs,
        "OUTPUTS": len(taps) // inputs,
        "PARTS": components(x),
    }


def analyse(x: Array, offsets: np.ndarray, taps: np.ndarray) -> Array:
    batch, grid = x.shape[: -offsets.shape[1]], x.shape[-offsets.shape[1] :]
    out = empty((*batch, len(taps), *grid), x)
    _filter(math.prod(batch), grid, x, out, **tap_constants(x, offsets, taps, 1))
    return out


def synthesise(y: Array, offsets: np.ndarray, taps: np.ndarray) -> Array:
    batch, grid = y.shape[: -offsets.shape[1] - 1], y.shape[-offsets.shape[1] :]
    out = empty((*batch, *grid), y)
    _filter(math.prod(batch), grid, y, out, **tap_constants(y, -offsets, taps, len(taps)))
    return out


def smooth(x: Array, offsets: np.ndarray, taps: np.ndarray, ndim: int) -> Array:
    for step in np.eye(ndim, dtype=int):
        x = analyse(x, np.outer(offsets, step), taps[None]).reshape(x.shape)
    return x
