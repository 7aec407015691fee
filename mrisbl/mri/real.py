"""Images without phase: half the unknowns, as each sample also gives its mirror image."""

from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError
from mrisbl.inference.priors import ImagePrior
from mrisbl.linalg.arrays import Array, inner, namespace, phase_factor, to_host
from mrisbl.linalg.cg import Limits, LinearMap, conjugate_gradients
from mrisbl.linalg.stencil import blur
from mrisbl.mri.calibration import Problem
from mrisbl.mri.coils import CoilMaps
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.precondition import ImagePreconditioner

FIT = Limits(15, 1e-3)
PHASE_WIDTH = 3.0  # pixels
MOST_MISFIT = 0.05  # share of the data's norm that phase may account for


class RealCoilMaps(CoilMaps):
    """Coil maps that take real images."""

    def mixed(self, matrix: Array) -> "RealCoilMaps":
        return RealCoilMaps(super().mixed(matrix).maps)

    def adjoint(self, y: Array) -> Array:
        return namespace(y).real(super().adjoint(y))


class RealPreconditioner(ImagePreconditioner):
    """A sample of a real image counts half for its own frequency and half for the opposite one."""

    def _adopt(self, encoding: Encoding) -> None:
        super()._adopt(encoding)
        mirrored = self.xp.roll(self.xp.flip(self.density, axis=self.axes), 1, axis=self.axes)
        self.density = (self.density + mirrored) / 2
        self.coverage = self._coverage(encoding.coils.sets[0].maps)

    def __call__(self, likelihood: CoilLikelihood, prior: ImagePrior) -> LinearMap:
        xp, apply = self.xp, super().__call__(likelihood, prior)
        return lambda residual: xp.real(apply(xp.astype(residual, likelihood.data.dtype)))


def with_real_images(problem: Problem, maps_given: bool) -> Problem:
    """Estimated maps have an arbitrary smooth phase, so they take over that of the images."""
    likelihood, encoding = problem.likelihood, problem.likelihood.encoding
    images, complex_misfit = _least_squares(likelihood)
    turn: Array = 1.0
    if not maps_given and encoding.output_shape[1] > 1:
        total = namespace(images).sum(images, axis=0)
        turn = phase_factor(blur(total, PHASE_WIDTH, len(encoding.grid)))
    coils = RealCoilMaps(encoding.coils.sets[0].maps * turn)
    real = likelihood.remeasured(Encoding(coils, encoding.samplings))
    noise = to_host(real.noise_variance) * real.sample_counts
    excess = to_host(_least_squares(real)[1] - complex_misfit) - noise
    misfit = np.sqrt(np.max(excess / to_host(inner(real.data, real.data)), initial=0))
    if misfit > MOST_MISFIT:
        raise DataError(
            f"the images have phase: real ones miss {misfit:.0%} of the data; leave out --real"
        )
    return replace(problem, likelihood=real, maps=problem.maps * turn)


def _least_squares(likelihood: CoilLikelihood) -> tuple[Array, Array]:
    """The images, and the energy of each contrast's data that they leave unexplained."""
    encoding = likelihood.operator
    rhs = likelihood.backprojection[None, ...]
    images = conjugate_gradients(encoding.normal, rhs, FIT).value[0, ...]
    residual = likelihood.data - encoding.forward(images)
    return images, inner(residual, residual)
