"""CoFEM's estimator of the posterior variances."""

from typing import cast

import numpy as np

from mrisbl.inference.posterior import Posterior
from mrisbl.inference.priors import DiagonalPrior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import components, namespace, to_device
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.operator import Operator


class Probes:
    """p ⊙ A⁻¹p for fresh random signs p on the coefficients of `basis`.

    The basis must be orthogonal. Complex unknowns get a sign on each of their two parts.

    If `scaled`, the signs probe W^½ A⁻¹ W^½, where W is a `DiagonalPrior` on the same basis. The
    noise in each variance is then a share of its own prior variance, so that large coefficients
    do not swamp small ones, and fewer probes suffice to refit W.
    """

    def __init__(
        self,
        count: int,
        limits: Limits,
        rng: np.random.Generator,
        basis: Operator,
        scaled: bool = False,
    ) -> None:
        self.count, self.limits, self.rng, self.basis = count, limits, rng, basis
        self.scaled = scaled

    def __call__(self, posterior: Posterior) -> PosteriorSamples:
        like = posterior.likelihood.backprojection
        xp = namespace(like)
        signs = self.rng.choice([-1.0, 1.0], (components(like), self.count, *like.shape))
        values = signs[0] + 1j * signs[1] if len(signs) == 2 else signs[0]
        values = to_device(values, like, like.dtype)
        if self.scaled:
            scale = xp.sqrt(cast(DiagonalPrior, posterior.prior).precision)
            probes, rhs = self.basis.adjoint(values / scale), self.basis.adjoint(values * scale)
        else:
            probes = rhs = self.basis.adjoint(values)
        return PosteriorSamples(probes, posterior.solve(rhs, self.limits).value)
