"""Errors of Cartesian lines, and their fit together with the image.

An error multiplies a sample by exp(i · phase). A gain g is the imaginary phase −i · log g.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import scipy.fft

from mrisbl.inference.engine import Fit
from mrisbl.linalg.arrays import Array, leading, namespace, to_device, to_host
from mrisbl.linalg.cg import Limits, conjugate_gradients
from mrisbl.linalg.fft import to_image, to_kspace
from mrisbl.mri.likelihood import CoilLikelihood

PHASE, GAIN, DY, DX = TERMS = range(4)  # radians, a logarithm, and shifts in pixels
SETTLING, LIMITS = Limits(8), Limits(30)


@dataclass(frozen=True)
class LineErrors:
    """Of one contrast. The terms of each line are `basis @ parameters`."""

    basis: np.ndarray  # (y, term, parameter)
    parameters: np.ndarray
    spreads: np.ndarray  # the parameters' prior standard deviations

    @classmethod
    def shared(cls, members: np.ndarray, spreads: Mapping[int, float]) -> Self:
        """Zeros. Each (group, y) of lines has a parameter for each term in `spreads`."""
        basis = np.einsum("gy,kt->ytgk", members, np.eye(len(TERMS))[list(spreads)])
        basis[:, :DY] -= basis[:, :DY].mean(0)  # the image keeps its phase and its scale
        widths = np.tile(list(spreads.values()), len(members))
        return cls(basis.reshape(*basis.shape[:2], -1), np.zeros(len(widths)), widths)

    def at(self, parameters: np.ndarray) -> Self:
        return replace(self, parameters=parameters)

    @property
    def terms(self) -> np.ndarray:
        """(y, term)."""
        return self.basis @ self.parameters

    def phases(self, width: int) -> np.ndarray:
        """(y, x): what the errors add to centred k-space."""
        grid = (len(self.basis), width)
        ky, kx = (np.arange(n) - n // 2 for n in grid)
        units = unit_phases(ky[:, None], kx, grid)
        return np.einsum("yt,yxt->yx", self.terms, units)

    def removed_from(self, kspace: np.ndarray) -> np.ndarray:
        return kspace * np.exp(-1j * self.phases(kspace.shape[-1])).astype(kspace.dtype)

    def effect_on(self, image: np.ndarray) -> np.ndarray:
        """How small errors change an image."""
        phases = self.phases(image.shape[-1]).astype(np.complex64)
        return to_image(1j * phases * to_kspace(image, (0, 1)), (0, 1))


def unit_phases(ky: np.ndarray, kx: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """(..., term): the phase that a unit of each term adds, so many samples from the centre."""
    ramps = (-2 * np.pi * k / n for k, n in zip((ky, kx), grid, strict=True))
    return np.stack(np.broadcast_arrays(1, -1j, *ramps), axis=-1)


def cosines(size: int) -> np.ndarray:
    """Orthonormal columns, from the slowest to the fastest."""
    return scipy.fft.idct(np.eye(size), axis=0, norm="ortho")


class _Regression:
    """Explains the phases of one contrast's samples by a change of its parameters."""

    def __init__(
        self,
        errors: LineErrors,
        frequencies: np.ndarray,
        grid: tuple[int, ...],
        weights: np.ndarray,
    ) -> None:
        """`weights` is the precision of each sample's phase."""
        self.errors, self.size = errors, frequencies.shape[1]
        self.rows = frequencies[0] + grid[0] // 2
        self.units = unit_phases(frequencies[0], frequencies[1], grid)
        by_line = np.stack([self._line_sums(weights[: self.size] * u) for u in self.units.T], 1)
        curvature = np.tensordot(errors.basis, by_line @ errors.basis, ((0, 1), (0, 1)))
        self.inverse = np.linalg.inv(curvature + np.diag(errors.spreads**-2.0))

    def _line_sums(self, values: np.ndarray) -> np.ndarray:
        height = len(self.errors.basis)
        terms = (values * self.units.T.conj()).real
        return np.stack([np.bincount(self.rows, term, height) for term in terms], -1)

    def change(self, scores: np.ndarray, with_prior: bool) -> np.ndarray:
        errors = self.errors
        pull = np.tensordot(self._line_sums(scores[: self.size]), errors.basis, 2)
        return self.inverse @ (pull - with_prior * errors.parameters / errors.spreads**2)

    def phases(self, change: np.ndarray) -> np.ndarray:
        return np.einsum("st,st->s", self.units, (self.errors.basis @ change)[self.rows])


def newton_steps(
    errors: Mapping[int, LineErrors], fit: Fit, stiffness: float
) -> dict[int, np.ndarray]:
    """The change of each contrast's parameters, from a fit of the data without these errors.

    The image absorbs most of an error, so to fit the two in turn would take hundreds of rounds.
    Here the parameters are eliminated from the data term, and one solve moves both.
    The prior was learned from the flawed image and will give way, so a step may meet only the
    share `stiffness` of it.
    """
    posterior, xp = fit.posterior, namespace(fit.mean)
    likelihood = cast(CoilLikelihood, posterior.likelihood)
    encoding = likelihood.operator
    predicted = encoding.forward(posterior.mean(SETTLING, fit.mean[None, ...]).value[0, ...])
    residual, precision = (
        likelihood.data - predicted,
        leading(likelihood.noise_precision, predicted),
    )
    turned = predicted * to_device(1j, predicted, predicted.dtype)

    def scores(samples: Array) -> np.ndarray:
        return to_host(xp.sum(xp.conj(turned) * samples * precision, axis=1))

    weights = scores(turned)
    regressions = {
        c: _Regression(its, encoding.samplings[c].frequencies, encoding.grid, weights[c])
        for c, its in errors.items()
    }

    def explained(samples: Array, with_prior: bool) -> Array:
        found, phases = scores(samples), np.zeros_like(weights)
        for c, one in regressions.items():
            phases[c, : one.size] = one.phases(one.change(found[c], with_prior))
        return to_device(phases[:, None], turned, turned.dtype) * turned

    def system(images: Array) -> Array:
        samples = encoding.forward(images[0, ...])
        data_term = likelihood.weight * encoding.adjoint(samples - explained(samples, False))
        return stiffness * posterior.prior.normal(images) + data_term

    rhs = -likelihood.weight * encoding.adjoint(explained(residual, True))
    step = conjugate_gradients(system, rhs[None, ...], LIMITS, None, posterior.approximate_inverse)
    left = scores(residual - encoding.forward(step.value[0, ...]))
    return {c: one.change(left[c], True) for c, one in regressions.items()}
