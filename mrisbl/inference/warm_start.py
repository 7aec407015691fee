"""A sequence of linear solves in which each starts from the last, as EM needs."""

from mrisbl.inference.posterior import Posterior
from mrisbl.linalg.arrays import Array, add_scaled, namespace
from mrisbl.linalg.cg import Limits, LinearMap, Solution, conjugate_gradients
from mrisbl.linalg.operator import Operator

FRESH_EVERY = 16  # solves, after which the rounding errors of a carried product are dropped


class WarmStart:
    """Solves A x = b for one posterior after another.

    Each solve starts from the last solution plus `momentum` times its last change. The precisions
    change between solves but E seldom does, so EᴴE times the start is carried along.
    """

    def __init__(self, start: Array | None = None, momentum: float = 0.0) -> None:
        self.start, self.momentum = start, momentum
        self._count = 0
        self._earlier: Array = None  # the last solution
        self._operator: Operator | None = None  # the E of the next two
        self._normal: Array = None  # EᴴE · start
        self._lead: Array = 0.0  # EᴴE · (start − earlier)

    def move_to(self, start: Array) -> None:
        self.start, self._operator = start, None

    def scale(self, factor: float) -> None:
        if factor != 1 and self.start is not None:
            self.move_to(factor * self.start)

    def solve(
        self, posterior: Posterior, rhs: Array, limits: Limits, inverse: LinearMap | None = None
    ) -> Solution:
        """`inverse` is a preconditioner to use in place of the posterior's own."""
        xp, likelihood = namespace(rhs), posterior.likelihood
        is_known = likelihood.operator is self._operator
        if self.start is None:
            self.start, self._normal = xp.zeros_like(rhs), xp.zeros_like(rhs)
        elif not is_known or self._count % FRESH_EVERY == 0:
            self._normal = likelihood.operator.normal(self.start)
        moved, latest = xp.zeros_like(self._normal), None

        def system(direction: Array) -> Array:
            nonlocal latest
            latest = likelihood.operator.normal(direction)
            return posterior.precision(direction, latest)

        def follow(length: Array) -> None:
            nonlocal moved
            moved = add_scaled(moved, length, latest)

        image = posterior.precision(self.start, self._normal)
        inverse, limits = inverse or posterior.approximate_inverse, posterior.adapted(limits)
        solution = conjugate_gradients(system, rhs, limits, self.start, inverse, image, follow)
        self._operator, self._count = likelihood.operator, self._count + 1
        self.start, self._normal = solution.value, self._normal + moved
        if self.momentum and self._earlier is not None:
            step = solution.value - self._earlier
            # The difference of two carried products would have the rounding errors of both,
            # and momentum would build them up until clean scans diverge.
            moved = self._lead + moved if is_known else likelihood.operator.normal(step)
            self._lead = self.momentum * moved
            self.start, self._normal = self.start + self.momentum * step, self._normal + self._lead
        self._earlier = solution.value
        return solution
