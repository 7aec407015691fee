"""Approximate inverses of the posterior precision, for priors on stationary transforms.

The data term is simple in k-space and the prior in the image, so each visits both.
"""

from functools import partial

import numpy as np

from mrisbl.inference.priors import ImagePrior, Sketch, each_part
from mrisbl.linalg import fields
from mrisbl.linalg.arrays import (
    Array,
    each,
    leading,
    namespace,
    spatial_axes,
    squared_magnitude,
    to_device,
)
from mrisbl.linalg.cg import LinearMap
from mrisbl.linalg.channels import ChannelLayout, mix_channels
from mrisbl.linalg.fft import fft, filtered, ifft
from mrisbl.linalg.operator import Operator
from mrisbl.linalg.stencil import blur
from mrisbl.mri.coils import CoilMaps
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood

# Keeps frequencies that neither the data nor the prior hold from being boosted without limit.
DAMPING = 0.1


def band_spectra(transform: Operator, like: Array) -> Array:
    """The power response, (band, *grid), of a transform that commutes with shifts."""
    grid = transform.input_shape
    impulse = np.zeros(grid)
    impulse[(0,) * len(grid)] = 1
    xp = namespace(like)
    response = transform.forward(to_device(impulse, like, xp.real(like).dtype))
    return squared_magnitude(fft(response, spatial_axes(len(grid)))) * impulse.size


class ImagePreconditioner:
    """Holds what stays the same between iterations; a call builds one approximate inverse."""

    def __init__(self, encoding: Encoding, spectra: Array) -> None:
        self.axes, self.spectra = spatial_axes(len(encoding.grid)), spectra
        self.xp = xp = namespace(spectra)
        self.band_energies = xp.mean(spectra, axis=self.axes)
        self._adopt(encoding)

    def __call__(self, likelihood: CoilLikelihood, prior: ImagePrior) -> LinearMap:
        coils = likelihood.operator.coils
        if likelihood.operator.samplings is not self.samplings:
            self._adopt(likelihood.operator)
        sketches = self.sketches(prior)
        if coils.output_shape[0] == 1:
            return self._one_coil(likelihood, sketches[0])
        inverses = [
            self._with_coils(likelihood, *pair) for pair in zip(coils.sets, sketches, strict=True)
        ]
        return inverses[0] if len(inverses) == 1 else partial(each_part, inverses)

    def sketches(self, prior: ImagePrior) -> list[Sketch]:
        return prior.sketches(self.band_energies, len(self.samplings))

    def _adopt(self, encoding: Encoding) -> None:
        self.samplings = encoding.samplings
        self.density = self.xp.stack([sampling.density for sampling in encoding.samplings])
        self.coverage = self._coverage(encoding.coils.sets[0].maps)

    def _coverage(self, maps: Array) -> Array:
        """How well each frequency is measured once the maps have spread it, with mean 1."""
        xp, axes = self.xp, self.axes
        spreading = xp.sum(squared_magnitude(fft(maps, axes)), axis=0)
        spread = xp.real(ifft(fft(self.density, axes) * xp.conj(fft(spreading, axes)), axes))
        return spread / xp.mean(spread, axis=axes, keepdims=True)

    def _spectrum(self, prior: Sketch) -> Array:
        """The prior's typical precision at each frequency."""
        return self.xp.tensordot(self._geometric_mean(prior.bands), self.spectra, axes=1)

    def _geometric_mean(self, values: Array) -> Array:
        return self.xp.exp(self.xp.mean(self.xp.log(values), axis=self.axes))

    def _with_coils(self, likelihood: CoilLikelihood, coils: CoilMaps, prior: Sketch) -> LinearMap:
        """Equalise the pixels, then the frequencies, then the pixels again."""
        xp, axes = self.xp, self.axes
        layout, local, spectrum = (
            prior.layout,
            xp.asarray(prior.local, copy=True),
            self._spectrum(prior),
        )
        data = likelihood.noise_precision * xp.mean(self.density, axis=axes)
        energy = fields.coarsen(coils.energy, len(axes))[None, ...]
        fields.add_to_diagonal(local, leading(layout.per_channel(data), energy) * energy)
        root = fields.invert(local)[1]
        transposed = fields.transpose(root)
        gain = 1 / (self.coverage / 2 + spectrum / (2 * xp.mean(spectrum)) + DAMPING)
        gain = xp.astype(gain, likelihood.data.dtype)

        def apply(residual: Array) -> Array:
            evened = filtered(_mix(residual, transposed, layout), gain, axes, overwrite=True)
            return _mix(evened, root, layout)

        return apply

    def _one_coil(self, likelihood: CoilLikelihood, prior: Sketch) -> LinearMap:
        """The data settle the measured frequencies, and the prior alone all others."""
        xp, axes = self.xp, self.axes
        layout, spectrum = prior.layout, self._spectrum(prior)
        local = prior.local / xp.mean(spectrum)
        covariance = blur(fields.invert(local)[0], 0.5, len(axes))
        levels = self._geometric_mean(fields.diagonal(local))
        levels = leading(layout.per_image(levels), self.density)
        spectrum += 1e-3 * xp.mean(spectrum)
        energy = xp.mean(likelihood.operator.coils.sets[0].energy)
        data = leading(likelihood.noise_precision, self.density) * self.density * energy
        measured = xp.astype(self.density > 0, likelihood.data.dtype)
        known, unknown = measured / (data + levels * spectrum), (1 - measured) / xp.sqrt(spectrum)

        def apply(residual: Array) -> Array:
            kspace = fft(residual, axes)
            filled = _mix(ifft(kspace * unknown, axes, overwrite=True), covariance, layout)
            kspace *= known
            kspace += fft(filled, axes, overwrite=True) * unknown
            return ifft(kspace, axes, overwrite=True)

        return apply


def _mix(batch: Array, field: Array, layout: ChannelLayout) -> Array:
    return each(lambda images: layout.join(mix_channels(layout.split(images), field)), batch)
