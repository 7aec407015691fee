"""Variational Bayes by the double loop of Nickisch and Seeger (2009).

The outer loop is the engine's: it refits the variances of the coefficients. With those fixed,
the inner loop minimises the data term plus the potentials' penalties at √(energy + variance).
"""

from dataclasses import dataclass, replace
from functools import cached_property

from mrisbl.inference.bounds import Bound, Bounds
from mrisbl.inference.posterior import Posterior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, dot, namespace
from mrisbl.linalg.cg import Limits, conjugate_gradients

HALVINGS = 10  # of a Newton step, before it is given up
SUFFICIENT_DECREASE = 0.1  # share of the decrease that the slope promises


@dataclass(frozen=True)
class BoundPosterior(Posterior):
    """The Gaussian that takes the posterior's place once each potential is bounded."""

    prior: Bound | Bounds

    @cached_property
    def rhs(self) -> Array:
        return super().rhs + self.prior.linear_term(self.likelihood.backprojection)

    def around(self, x: Array) -> "BoundPosterior":
        return replace(self, prior=self.prior.around(x))


def no_spread(posterior: Posterior) -> PosteriorSamples:
    """The estimator that turns variational Bayes into MAP estimation."""
    like = posterior.likelihood.backprojection
    return PosteriorSamples(namespace(like).zeros_like(like)[None, ...])


@dataclass(frozen=True)
class Reweighting:
    """An inner loop of reweighted least squares. The engine's own solve is one more step."""

    steps: int
    limits: Limits

    def __call__(self, posterior: BoundPosterior, x: Array) -> tuple[BoundPosterior, Array]:
        for _ in range(self.steps):
            x = posterior.mean(self.limits, x[None, ...]).value[0, ...]
            posterior = posterior.around(x)
        return posterior, x


@dataclass(frozen=True)
class Newton:
    """An inner loop of Newton steps with a line search."""

    steps: int  # at most
    limits: Limits
    tolerance: float = 0.0  # stop once a step is under this share of the mean's norm

    def __call__(self, posterior: BoundPosterior, x: Array) -> tuple[BoundPosterior, Array]:
        posterior = posterior.around(x)
        for _ in range(self.steps):
            descent = posterior.rhs - posterior.precision(x)
            moved = _line_search(posterior, x, self._direction(posterior, x, descent), descent)
            if moved is None:
                break
            step = moved[1] - x
            posterior, x = moved
            if dot(step, step) <= self.tolerance**2 * dot(x, x):
                break
        return posterior, x

    def _direction(self, posterior: BoundPosterior, x: Array, descent: Array) -> Array:
        hessian = posterior.prior.hessian(x)
        return conjugate_gradients(
            lambda step: posterior.likelihood.normal(step) + hessian(step),
            descent[None, ...],
            self.limits,
            precondition=posterior.approximate_inverse,
        ).value[0, ...]


def _line_search(
    posterior: BoundPosterior, x: Array, direction: Array, descent: Array
) -> tuple[BoundPosterior, Array] | None:
    """Halve the step until the objective falls. Its data term is a parabola, known in advance."""
    image = posterior.likelihood.normal(direction)
    slope, curvature = dot(image, x) - dot(direction, posterior.rhs), dot(direction, image)
    penalty, promised = posterior.prior.penalty(), dot(direction, descent)
    for length in (0.5**halvings for halvings in range(HALVINGS)):
        trial = x + length * direction
        moved = posterior.around(trial)
        change = moved.prior.penalty() - penalty + length * slope + length**2 * curvature / 2
        if change < -SUFFICIENT_DECREASE * length * promised:
            return moved, trial
    return None
