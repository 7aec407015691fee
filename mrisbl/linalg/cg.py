"""Conjugate gradients for a batch of right-hand sides."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mrisbl.linalg.arrays import Array, add_scaled, inner, leading, namespace
from mrisbl.linalg.dispatch import accelerated, is_on_host

LinearMap = Callable[[Array], Array]


@dataclass(frozen=True)
class Limits:
    """The options of CG. It stops at the first of these limits that it meets.

    Attributes:
        steps: The most steps.
        tolerance: Of the residual's norm, as a share of the right-hand side's.
        decrease: Of a step's decrease in eᵀA e for each unknown, where e is the error. If A is a
            precision, that measures the error in posterior variances, whatever the data's scale.
    """

    steps: int
    tolerance: float = 0.0
    decrease: float = 0.0


@dataclass(frozen=True)
class Solution:
    value: Array
    residuals: Array  # relative norm, one for each right-hand side
    converged: Array  # one flag for each right-hand side
    steps: int


def conjugate_gradients(
    system: LinearMap,
    rhs: Array,
    limits: Limits,
    start: Array | None = None,
    precondition: LinearMap | None = None,
    start_image: Array | None = None,
    on_step: Callable[[Array], None] | None = None,
) -> Solution:
    """Solve `system(x) = rhs` for each index of the first axis.

    `system` and `precondition` must be symmetric and positive under Re⟨a, b⟩, so maps that mix
    real and imaginary parts are allowed. No solution depends on the others in its batch.

    `start_image` is `system(start)`, if that is known. `on_step` is told how far each step goes
    along the direction that `system` saw last.
    """
    xp = namespace(rhs)
    x = xp.zeros_like(rhs) if start is None else xp.asarray(start, copy=True)
    if start is None:
        residual = xp.asarray(rhs, copy=True)
    else:
        residual = rhs - (system(x) if start_image is None else start_image)
    rhs_energy = inner(rhs, rhs)
    # Below rounding error the recurrence describes nothing, and would underflow.
    goal = max(limits.tolerance, float(xp.finfo(rhs.dtype).eps) / 8) ** 2 * rhs_energy
    energy = inner(residual, residual)
    direction = previous = nothing = xp.zeros_like(energy)
    steps, unsolved = 0, energy > goal
    least_decrease = limits.decrease * math.prod(rhs.shape[1:])
    # A device is never waited for: it takes every step, and what is solved stays where it is.
    may_stop = (limits.tolerance or limits.decrease) and is_on_host(rhs)
    while steps < limits.steps and not (may_stop and not xp.any(unsolved)):
        descent = precondition(residual) if precondition else xp.asarray(residual, copy=True)
        slope = xp.where(unsolved, inner(residual, descent), nothing)
        if steps:
            descent = add_scaled(descent, leading(ratio(slope, previous), x), direction)
        direction, image = descent, system(descent)
        lengths = ratio(slope, inner(direction, image))
        length = leading(lengths, x)
        x, residual = add_scaled(x, length, direction), add_scaled(residual, -length, image)
        if on_step:
            on_step(length)
        energy, previous = inner(residual, residual), slope
        steps, unsolved = steps + 1, unsolved & (energy > goal)
        if least_decrease:
            unsolved = unsolved & (lengths * slope > least_decrease)
    return Solution(x, xp.sqrt(ratio(energy, rhs_energy)), ~unsolved, steps)


@accelerated
def ratio(numerator: Array, denominator: Array) -> Array:
    """Zero where the denominator is: a system that is solved stays where it is."""
    xp = namespace(numerator)
    return numerator / xp.where(denominator > 0, denominator, xp.full_like(denominator, xp.inf))
