"""Complex images as real channels: the real and the imaginary part of each image in turn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import TINY, Array, namespace, to_device, to_host
from mrisbl.linalg.dispatch import accelerated
from mrisbl.linalg.stencil import blur

MOST_UNGROUPED = 5  # images
GROUP = 4
ALIASING_WIDTH = 4.0


@accelerated
def to_channels(images: Array) -> Array:
    xp = namespace(images)
    return xp.reshape(xp.stack([xp.real(images), xp.imag(images)], axis=1), (-1, *images.shape[1:]))


@accelerated
def from_channels(channels: Array) -> Array:
    xp = namespace(channels)
    parts = xp.astype(channels, xp.result_type(channels.dtype, xp.complex64))
    return parts[0::2, ...] + 1j * parts[1::2, ...]


@accelerated
def mix_channels(images: Array, field: Array) -> Array:
    """Multiply each pixel's channels by the matrix of a coarse field."""
    matrices = fields.enlarge(field, images.shape[1:])
    return from_channels(fields.multiply(matrices, to_channels(images)[:, None, ...])[:, 0, ...])


@dataclass(frozen=True)
class ChannelLayout:
    """Which channels may be correlated: those within one block.

    A few images make one block. Many are first turned to their principal components, which are
    nearly uncorrelated, so that small blocks suffice and the cost stays linear in their number.
    """

    n_images: int
    basis: Array | None = None  # (image, component); columns of zeros fill the last block
    amplitudes: Array | None = None  # of the components, with mean 1

    @classmethod
    def suiting(cls, images: Array) -> Self:
        xp, count = namespace(images), images.shape[0]
        if count <= MOST_UNGROUPED:
            return cls(count)
        # Blurred, zero-filled images show the contrasts' likeness and not their aliasing.
        flat = xp.reshape(blur(images, ALIASING_WIDTH, images.ndim - 1), (count, -1))
        energies, components = np.linalg.eigh(to_host(flat @ xp.conj(flat).T))
        amplitudes, components = np.sqrt(abs(energies[::-1])), components[:, ::-1]
        # Turning a component's phase must not change the result.
        components *= np.sign(components.sum(0) + 1e-20).conj()
        filling = (0, -count % GROUP)
        amplitudes = np.pad(amplitudes / (amplitudes.mean() + TINY), filling)
        basis = np.pad(components, [(0, 0), filling])
        return cls(count, to_device(basis, images), to_device(amplitudes, images))

    @property
    def shape(self) -> tuple[int, int]:
        """Of a field of matrices among the channels: all channels, and those of one block."""
        if self.basis is None:
            return 2 * self.n_images, 2 * self.n_images
        return 2 * self.basis.shape[1], 2 * GROUP

    def split(self, images: Array) -> Array:
        """The images whose real and imaginary parts are the channels."""
        if self.basis is None:
            return images
        xp = namespace(images)
        return xp.tensordot(xp.conj(self.basis).T, images, axes=1)

    def join(self, components: Array) -> Array:
        if self.basis is None:
            return components
        return namespace(components).tensordot(self.basis, components, axes=1)

    def per_channel(self, values: Array) -> Array:
        """Variances or precisions, (image, ...), as the channels see them."""
        xp = namespace(values)
        if self.basis is not None:
            values = xp.tensordot(xp.abs(self.basis.T) ** 2, values, axes=1)
        return xp.repeat(values, 2, axis=0)

    def per_image(self, values: Array) -> Array:
        """The reverse, averaging the real and the imaginary part."""
        xp, values = namespace(values), (values[0::2, ...] + values[1::2, ...]) / 2
        if self.basis is None:
            return values
        return xp.tensordot(xp.abs(self.basis) ** 2, values, axes=1)
