"""The sum over coils, without a temporary."""

from mrisbl.linalg.arrays import Array
from mrisbl.linalg.cuda.launch import Kernel, empty

_combine = Kernel(
    "combine",
    ("images", "maps"),
    ("out",),
    """
    float real = 0, imaginary = 0;
    for (int coil = 0; coil < COILS; coil++) {
        const float* image = images + 2 * ((item * COILS + coil) * PIXELS + pixel);
        const float* map = maps + 2 * (coil * PIXELS + pixel);
        real += image[0] * map[0] + image[1] * map[1];
        imaginary += image[1] * map[0] - image[0] * map[1];
    }
    out[2 * thread] = real;
    out[2 * thread + 1] = imaginary;
    """,
)


def combine(images: Array, maps: Array) -> Array:
    images, maps = images.astype("F", copy=False), maps.astype("F", copy=False)
    out = empty((*images.shape[: -maps.ndim], *maps.shape[1:]), images)
    _combine(images.size // maps.size, maps.shape[1:], images, maps, out, COILS=maps.shape[0])
    return out
