"""Variational Bayes with Laplace potentials on wavelets and multi-scale differences.

The contrasts' values of one coefficient form a group. Each refit of the variances is followed by
one step of reweighted least squares.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrisbl.inference.bounds import Bound, Term
from mrisbl.inference.double_loop import BoundPosterior
from mrisbl.inference.potentials import Laplace
from mrisbl.inference.priors import Sketch
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, namespace, spatial_axes, to_device
from mrisbl.linalg.stationary import JoinedBands, StationaryWavelet
from mrisbl.linalg.stencil import Differences, blur
from mrisbl.linalg.wavelets import wavelet_filters
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models.model import Model, one_draw_model
from mrisbl.mri.precondition import ImagePreconditioner, band_spectra
from mrisbl.mri.settings import Settings

LEVELS = 2
DIFFERENCES_SHARE = 0.25  # of the unknowns; the wavelets have the rest
STRENGTH = 1.4  # a redundant transform needs more than plain EM's 1
STEPS = 6
POOLING_WIDTH = 1.0  # pixels
LEAST_SCALE = 1e-3  # as a share of the mean
FLOOR = 1e-4  # rounds off each potential's kink, over a hundredth of its scale


@dataclass(frozen=True)
class LocalBound(Bound):
    """Learns a scale for each neighbourhood of each band.

    One scale for a whole image fits neither its edges nor its empty background.
    """

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        variance = self._pooled(self.term.sum_groups(spread.variance(self.transform)))
        return replace(self.around(mean), variance=variance).with_learned_scale()

    def with_learned_scale(self) -> Self:
        if self.term.learn_axes is None:
            return self
        typical = self._pooled(self.length * self.scale)
        typical += LEAST_SCALE * namespace(typical).mean(typical)
        return replace(self, scale=typical / (self.size * self.term.share))

    def sketches(self, band_energies: Array, n_images: int) -> list[Sketch]:
        return [Sketch.of_diagonal(self.precision, band_energies, n_images)]

    def _pooled(self, values: Array) -> Array:
        return blur(values, POOLING_WIDTH, len(self.transform.input_shape))


def build(likelihood: CoilLikelihood, settings: Settings, rng: np.random.Generator) -> Model:
    encoding, start = likelihood.operator, likelihood.first_image
    term = _term(encoding.grid, settings, namespace(start).real(start))
    wide = term.bound(start)
    bound = LocalBound(term, wide.size, wide.scale, wide.energy, wide.variance)
    preconditioner = ImagePreconditioner(encoding, band_spectra(term.transform, start))
    posterior = BoundPosterior(likelihood, bound, preconditioner)
    return one_draw_model(posterior, start, STEPS, settings, rng)


def _term(grid: tuple[int, ...], settings: Settings, like: Array) -> Term:
    xp, ndim, levels = namespace(like), len(grid), settings.levels or LEVELS
    wavelet = StationaryWavelet(grid, [wavelet_filters(settings.wavelet)] * levels)
    transform = JoinedBands([wavelet, *(Differences(grid, 2**level) for level in range(levels))])
    # Each band is weighted by the unknowns that it stands for, as the transform is redundant.
    unknowns = np.array([level.n_bands / level.redundancy for level in wavelet.levels])
    shares = [
        *np.repeat((1 - DIFFERENCES_SHARE) * unknowns / (2**ndim - 1), 2**ndim - 1),
        *np.repeat(DIFFERENCES_SHARE * unknowns / ndim, ndim),
    ]
    share = xp.reshape(to_device(np.array(shares), like, like.dtype), (-1, *(1,) * ndim))
    if settings.scale:
        return Term(Laplace(settings.scale / share), transform, (0,), floor=FLOOR)
    return Term(
        Laplace(), transform, (0,), spatial_axes(ndim), STRENGTH * settings.strength * share, FLOOR
    )
