"""Kernels that filter and weight a pixel's coefficients in registers."""

import math

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cuda.channels import from_channels, to_channels
from mrisbl.linalg.cuda.launch import Kernel, empty
from mrisbl.linalg.cuda.stencil import APPLY_TAPS, tap_constants
from mrisbl.linalg.stencil import Stencil

# A thread has one block of channels at one pixel.
_weigh = Kernel(
    "weigh",
    ("values", "channels", "bands"),
    ("out",),
    """
    const int cell = cell_of(pixel);
    float mixed[BLOCK][BANDS];
    for (int c = 0; c < BLOCK; c++) {
        const long long channel = item * BLOCK + c;
        float u[BANDS];
        if (IS_IMAGE) apply_taps(values + channel * PIXELS, pixel, u);
        else for (int b = 0; b < BANDS; b++) u[b] = values[(channel * BANDS + b) * PIXELS + pixel];
        for (int a = 0; a < BANDS; a++) {
            float total = 0;
            for (int b = 0; b < BANDS; b++) total += bands[(a * BANDS + b) * CELLS + cell] * u[b];
            mixed[c][a] = total;
        }
    }
    for (int c = 0; c < BLOCK; c++)
        for (int a = 0; a < BANDS; a++) {
            const long long channel = item * BLOCK + c;
            float total = 0;
            for (int d = 0; d < BLOCK; d++)
                total += channels[(channel * BLOCK + d) * CELLS + cell] * mixed[d][a];
            out[(channel * BANDS + a) * PIXELS + pixel] = total;
        }
    """,
    APPLY_TAPS,
)

# The diagonal blocks of u W u', where u is a pixel's coefficients or their transpose.
# The grid is the coarse one here, and a thread has one row at one cell.
_moment = Kernel(
    "moment",
    ("coefficients", "weights"),
    ("out",),
    """
    float sums[SIZE] = {};
    for (int corner = 0; corner < 1 << NDIM; corner++) {
        int fine = 0, stride = 1, rest = pixel;
        for (int axis = NDIM - 1; axis >= 0; axis--) {
            const int at = 2 * (rest % GRID[axis]) + (corner >> axis & 1);
            fine += (at < FINE_GRID[axis] ? at : at - 1) * stride;
            stride *= FINE_GRID[axis];
            rest /= GRID[axis];
        }
        for (int image = 0; image < IMAGES; image++) {
            const float* u = coefficients + image * IMAGE_STEP + fine;
            for (int a = 0; a < COLUMNS; a++) {
                float weighted = 0;
                for (int b = 0; b < WEIGHT_SIZE; b++)
                    weighted += weights[(a * WEIGHT_SIZE + b) * PIXELS + pixel]
                        * u[item * ROW_STEP + (a - a % WEIGHT_SIZE + b) * COLUMN_STEP];
                for (int j = 0; j < SIZE; j++)
                    sums[j] += weighted * u[(item - item % SIZE + j) * ROW_STEP + a * COLUMN_STEP];
            }
        }
    }
    for (int j = 0; j < SIZE; j++) out[(item * SIZE + j) * PIXELS + pixel] = sums[j] / (1 << NDIM);
    """,
)


def weighted_adjoint(u: Array, stencil: Stencil, channels: Array, bands: Array) -> Array:
    return _weighted(to_channels(u), stencil, channels, bands, is_image=False)


def weighted_normal(x: Array, stencil: Stencil, channels: Array, bands: Array) -> Array:
    return _weighted(to_channels(x), stencil, channels, bands, is_image=True)


def _weighted(x: Array, stencil: Stencil, channels: Array, bands: Array, is_image: bool) -> Array:
    (rows, block), out = channels.shape[:2], empty((x.shape[0], *stencil.output_shape), x)
    _weigh(
        rows // block,
        stencil.input_shape,
        *(x, channels, bands, out),
        BLOCK=block,
        BANDS=bands.shape[0],
        CELLS=math.prod(bands.shape[2:]),
        IS_IMAGE=int(is_image),
        **tap_constants(x, stencil.offsets, stencil.taps, 1),
    )
    return from_channels(stencil.adjoint(out))


def weighted_moments(
    images: Array, stencil: Stencil, channels: Array, bands: Array
) -> tuple[Array, Array]:
    coefficients = stencil.forward(to_channels(images.reshape(-1, *stencil.input_shape)))
    band_step, channel_step = math.prod(stencil.input_shape), math.prod(stencil.output_shape)

    def moment(like: Array, weights: Array, row_step: int, column_step: int) -> Array:
        out = empty(like.shape, like)
        _moment(
            like.shape[0],
            like.shape[2:],
            *(coefficients, weights, out),
            FINE_GRID=stencil.input_shape,
            IMAGES=images.shape[0],
            IMAGE_STEP=channels.shape[0] * channel_step,
            SIZE=like.shape[1],
            ROW_STEP=row_step,
            COLUMNS=weights.shape[0],
            WEIGHT_SIZE=weights.shape[1],
            COLUMN_STEP=column_step,
        )
        return out

    return (
        moment(channels, bands, channel_step, band_step),
        moment(bands, channels, band_step, channel_step),
    )
