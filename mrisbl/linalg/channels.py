"""Complex images as real channels: all real parts, then all imaginary parts."""

from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.dispatch import accelerated


@accelerated
def to_channels(images: Array) -> Array:
    xp = namespace(images)
    return xp.concat([xp.real(images), xp.imag(images)])


@accelerated
def from_channels(channels: Array) -> Array:
    xp, half = namespace(channels), channels.shape[0] // 2
    parts = xp.astype(channels, xp.result_type(channels.dtype, xp.complex64))
    return parts[:half, ...] + 1j * parts[half:, ...]
