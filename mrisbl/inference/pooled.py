"""Sparse Bayesian learning with variances pooled over neighbours, and local correlations.

At each pixel and level, the detail coefficients of complex images form a real (channel, band)
matrix. Its covariance is the Kronecker product of one matrix among the channels, which learns the
phase and how the images move together, and one among the bands, which learns the strength and
direction of edges.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mrisbl.inference.priors import Sketch
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg import fields, kronecker
from mrisbl.linalg.arrays import (
    Array,
    each,
    leading,
    namespace,
    random_signs,
    spatial_axes,
    stacked,
)
from mrisbl.linalg.channels import ChannelLayout
from mrisbl.linalg.stationary import StationaryWavelet
from mrisbl.linalg.stencil import blur

TINY = 1e-14  # keeps the precision of a flat image, which has no detail at all, finite


@dataclass(frozen=True)
class Pooling:
    """Widths are in pixels. Shrinkage is the share of a covariance that is uncorrelated."""

    band_width: float
    # Plain EM has both of these at 1. But the mean is shrunk, so it shows less than the true
    # detail, and the frame is redundant, so a draw's detail is counted several times over.
    mean_weight: float = 1.5
    draw_weight: float = 0.6
    strength: float = 1.0  # multiplies the precision
    band_shrinkage: float = 0.02
    channel_width: float = 3.5
    channel_shrinkage: float = 0.02
    floor: float = 1e-6  # least variance, as a share of the band's mean


@dataclass(frozen=True)
class Precision:
    """A coarse field of precision matrices, and factors with root · rootᵀ = matrix."""

    matrix: Array
    root: Array

    @classmethod
    def of(cls, covariance: Array) -> Self:
        return cls(*fields.invert(covariance))


@dataclass(frozen=True)
class PooledPrior:
    transform: StationaryWavelet
    layout: ChannelLayout
    channels: list[Precision]  # one for each level
    bands: list[Precision]
    pooling: Pooling

    @classmethod
    def uncorrelated(
        cls, variances: Array, transform: StationaryWavelet, layout: ChannelLayout, pooling: Pooling
    ) -> Self:
        """A start, from the variance of each band of a real channel on the coarse grid."""
        xp = namespace(variances)
        bands = [
            Precision.of(fields.from_diagonal(part * (level.redundancy / pooling.strength) + TINY))
            for level, part in zip(transform.levels, transform.by_level(variances), strict=True)
        ]
        shape = (layout.shape[0], *variances.shape[1:])
        shares = xp.ones(shape, dtype=variances.dtype, device=variances.device)
        if layout.amplitudes is not None:
            shares *= leading(xp.repeat(layout.amplitudes, 2), shares) + pooling.channel_shrinkage
        channels = [Precision.of(fields.from_diagonal(shares, layout.shape[1]))] * len(bands)
        return cls(transform, layout, channels, bands, pooling)

    @cached_property
    def pixel_precision(self) -> Array:
        """The coarse field of the precision among one pixel's channels, all others held fixed."""
        traces = (namespace(b.matrix).sum(fields.diagonal(b.matrix), axis=0) for b in self.bands)
        return sum(
            channels.matrix * (trace / level.redundancy)
            for trace, level, channels, _ in self._levels(list(traces))
        )

    def sketches(self, band_energies: Array, n_images: int) -> list[Sketch]:
        bands = namespace(band_energies).concat([fields.diagonal(b.matrix) for b in self.bands])
        return [Sketch(self.layout, self.pixel_precision, bands)]

    def normal(self, x: Array) -> Array:
        return each(self._normal, x)

    def _normal(self, images: Array) -> Array:
        pyramid = self.transform.pyramid(self.layout.split(images))
        weighted = [
            kronecker.weighted_normal(image, level.details, channels.matrix, bands.matrix)
            for image, level, channels, bands in self._levels(pyramid)
        ]
        return self.layout.join(self.transform.collapse(weighted))

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> Array:
        """Signs: cheaper than normal numbers, and they give steadier second moments."""
        xp, (*rows, width) = namespace(like), self.transform.input_shape

        def signs(n_bands: int) -> Array:
            # Laid out line by line, as the kernels read them.
            shape = (*rows, self.layout.shape[0] // 2, n_bands, width)
            return xp.moveaxis(random_signs(rng, shape, like), (-3, -2), (0, 1))

        return [[signs(level.n_bands) for level in self.transform.levels] for _ in range(count)]

    def perturbation(self, white_noise: Array) -> Array:
        draws = []
        for noise in white_noise:
            weighted = [
                kronecker.weighted_adjoint(signs, level.details, channels.root, bands.root)
                for signs, level, channels, bands in self._levels(noise)
            ]
            draws.append(self.layout.join(self.transform.collapse(weighted)))
        return stacked(draws)

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        xp = namespace(mean)
        share = self.pooling.draw_weight / (self.pooling.mean_weight * spread.vectors.shape[0])
        draws = xp.unstack(spread.vectors * math.sqrt(share))
        pyramid = self.transform.pyramid(xp.stack([self.layout.split(x) for x in (mean, *draws)]))
        new_channels, new_bands = [], []
        for images, level, channels, bands in self._levels(pyramid):
            among_channels, among_bands = kronecker.weighted_moments(
                images, level.details, channels.matrix, bands.matrix
            )
            scale = level.redundancy * self.pooling.mean_weight / self.pooling.strength
            new_channels.append(self._channel_precision(among_channels))
            new_bands.append(self._band_precision(among_bands, scale / (2 * self.layout.n_images)))
        return replace(self, channels=new_channels, bands=new_bands)

    def _channel_precision(self, moment: Array) -> Precision:
        xp, size = namespace(moment), moment.shape[0]
        covariance = blur(moment, self.pooling.channel_width / 2, moment.ndim - 2)
        variances = fields.diagonal(covariance)
        # The bands carry the scale.
        covariance *= size / (xp.sum(variances, axis=0) + TINY)
        fields.add_to_diagonal(covariance, xp.full_like(variances, self.pooling.channel_shrinkage))
        return Precision.of(covariance)

    def _band_precision(self, moment: Array, scale: float) -> Precision:
        pooling, ndim = self.pooling, moment.ndim - 2
        covariance = blur(moment, pooling.band_width / 2, ndim)
        variances = fields.diagonal(covariance) * scale
        covariance *= (1 - pooling.band_shrinkage) * scale
        typical = namespace(moment).mean(variances, axis=spatial_axes(ndim), keepdims=True)
        floor = pooling.floor * typical + TINY
        fields.add_to_diagonal(covariance, pooling.band_shrinkage * variances + floor)
        return Precision.of(covariance)

    def _levels(self, arrays: list[Array]) -> zip:
        return zip(arrays, self.transform.levels, self.channels, self.bands, strict=True)
