"""What the scanner does to the images."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mrisbl.linalg.arrays import Array, namespace, spatial_axes, stacked, to_device
from mrisbl.linalg.dispatch import is_on_host
from mrisbl.linalg.operator import Operator
from mrisbl.mri.coils import CoilMaps, CoilMapSets
from mrisbl.mri.sampling import Sampling


class Encoding(Operator):
    """From images (contrast, *grid) to samples (contrast, coil, sample).

    Each contrast has its own sampling. Those with fewer samples are padded with zeros.
    With several sets of maps the images are (contrast, set, *grid).
    """

    def __init__(self, coils: CoilMaps | CoilMapSets, samplings: Sequence[Sampling]) -> None:
        self.coils, self.samplings = coils, samplings
        self.grid = coils.output_shape[1:]
        self.lengths = [sampling.output_shape[0] for sampling in samplings]
        self.input_shape = (len(samplings), *coils.input_shape)
        self.output_shape = (len(samplings), coils.output_shape[0], max(self.lengths))

    def mixed(self, matrix: np.ndarray) -> "Encoding":
        """For the coils that the rows of `matrix` combine."""
        return Encoding(
            self.coils.mixed(to_device(matrix, self.coils.sets[0].maps)), self.samplings
        )

    def sampled(self, samplings: Sequence[Sampling]) -> "Encoding":
        return Encoding(self.coils, samplings)

    def weighted(self, weights: np.ndarray) -> "Encoding":
        """W^½ E, for (contrast, sample) weights."""
        return self.sampled(
            [
                s.weighted(w[:n])
                for s, w, n in zip(self.samplings, weights, self.lengths, strict=True)
            ]
        )

    def padded(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Each contrast's (sample,) values as one (contrast, sample) array, filled up with 0."""
        width = max(self.lengths)
        return np.stack([np.pad(row, (0, width - len(row))) for row in values])

    def stack(self, samples: Sequence[Array]) -> Array:
        """Pad and join each contrast's (..., coil, sample)."""
        xp, batch = namespace(samples[0]), samples[0].shape[:-2]
        shape = (*batch, len(samples), samples[0].shape[-2], max(self.lengths))
        result = xp.zeros(shape, dtype=samples[0].dtype, device=samples[0].device)
        for contrast, values in enumerate(samples):
            result[..., contrast, :, : values.shape[-1]] = values
        return result

    def forward(self, x: Array) -> Array:
        return self.stack(
            [sampling.forward(self.coils.forward(image)) for sampling, image in self._pairs(x)]
        )

    def adjoint(self, y: Array) -> Array:
        images = [
            self.coils.adjoint(sampling.adjoint(y[..., contrast, :, : self.lengths[contrast]]))
            for contrast, sampling in enumerate(self.samplings)
        ]
        return stacked(images, axis=-len(self.input_shape))

    def normal(self, x: Array) -> Array:
        if not is_on_host(x):
            return self._normal_at_once(x)
        # One contrast at a time, so that its coil images stay in cache.
        images = [
            self.coils.adjoint(sampling.normal(self.coils.forward(image), overwrite=True))
            for sampling, image in self._pairs(x)
        ]
        return stacked(images, axis=-len(self.input_shape))

    def _normal_at_once(self, x: Array) -> Array:
        """A device wants few calls, and its FFT would copy the array to leave out the last axis."""
        fft, axes = namespace(x).fft, spatial_axes(len(self.grid))
        kspace = fft.fftn(self.coils.forward(x), axes=axes)
        kspace *= self._filters
        return self.coils.adjoint(fft.ifftn(kspace, axes=axes, norm="forward"))

    @cached_property
    def _filters(self) -> Array:
        """They hold the scale of both transforms, which saves two passes."""
        densities = [sampling.density[None, ...] for sampling in self.samplings]
        return namespace(densities[0]).stack(densities) / math.prod(self.grid)

    def _pairs(self, x: Array) -> list[tuple[Sampling, Array]]:
        images = namespace(x).unstack(x, axis=-len(self.input_shape))
        return list(zip(self.samplings, images, strict=True))
