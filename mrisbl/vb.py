"""Variational Bayes for `data = operator(x) + noise`, with potentials on transforms of x.

>>> import numpy as np
>>> from mrisbl import vb
>>> steps = np.repeat([0.0, 3.0], 20) + 0.3 * np.random.default_rng(0).standard_normal(40)
>>> jumps = vb.Term(vb.Laplace(scale=0.02), np.diff(np.eye(40), axis=0))
>>> result = vb.solve(np.eye(40), steps, [jumps], noise_std=0.3)
>>> int(np.diff(result.mean).argmax())
19

`fit_classifier` and `ActiveLearner` apply it to logistic regression.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrisbl.errors import UsageError
from mrisbl.inference import bounds
from mrisbl.inference.active import ActiveLearner
from mrisbl.inference.classification import Classifier, fit_classifier
from mrisbl.inference.double_loop import BoundPosterior
from mrisbl.inference.engine import Fit
from mrisbl.inference.exact import criterion
from mrisbl.inference.likelihood import Likelihood
from mrisbl.inference.potentials import Gaussian, Laplace, Logistic, StudentT
from mrisbl.inference.tasks import as_tasks, noise_variances
from mrisbl.inference.variational import DEFAULT, MAP, Settings, double_loop
from mrisbl.linalg.matrices import Matrix, PerTask
from mrisbl.linalg.operator import Identity, Operator, Reshape

__all__ = [
    "DEFAULT",
    "MAP",
    "ActiveLearner",
    "Classifier",
    "Gaussian",
    "Laplace",
    "Logistic",
    "Reshape",
    "Result",
    "Settings",
    "StudentT",
    "Term",
    "fit_classifier",
    "solve",
]


@dataclass(frozen=True)
class Term(bounds.Term):
    """A potential on the coefficients `transform(x)`, which have the axes (task, *output_shape).

    Axis 0 counts the tasks even if there is just one, and negative axes count from the last.

    Attributes:
        potential: `Gaussian`, `Laplace`, `StudentT` or `Logistic`.
        transform: An `Operator`, a matrix or a SciPy `LinearOperator`; by default the identity.
        group_axes: Coefficients that differ only along these axes share one potential.
        learn_axes: The scale is learned, one for all groups along these axes. None fixes it.
        share: Unknowns for each coefficient, which learning needs: under 1 in a redundant
            transform. A number, or an array that broadcasts against the groups.
        floor: The least variance of a group over its squared scale, which rounds off a kink.
    """

    transform: Any = None


@dataclass(frozen=True)
class Result:
    """The Gaussian approximation to the posterior of x.

    Attributes:
        mean: ([task,] *input_shape), in the units of x. The task axis is there if the data had it.
        noise_std: √E|noise|² of a sample, given or learned, ([task]), in the units of the data.
        scales: Of each term, learned or as given, in the units of its coefficients.
        changes: Of the mean in each outer loop, relative to its norm.
        converged: Whether the last change was within the tolerance.
    """

    mean: np.ndarray
    noise_std: np.ndarray
    scales: list[np.ndarray]
    changes: list[float]
    converged: bool
    _fit: Fit = field(repr=False)
    _settings: Settings = field(repr=False)

    def variance(self, transform: Any = None) -> np.ndarray:
        """E|x − mean|² of each unknown, or of each element of `transform(x)`.

        Args:
            transform: An `Operator`, a matrix or a SciPy `LinearOperator` on x.

        Returns:
            An array shaped like `mean` or `transform(mean)`, in the square of its units.
        """
        if self._settings.variances == "none":
            raise UsageError("a MAP estimate has no variances")
        variance = self._fit.spread.variance(_as_transform(transform, self._fit.mean.shape[1:]))
        return variance.reshape(self.noise_std.shape + variance.shape[1:])

    def criterion(self) -> float:
        """What the outer loop lowers, in nats. It takes dense algebra: for small problems."""
        assert isinstance(self._fit.posterior, BoundPosterior)
        return criterion(self._fit.posterior)


def solve(
    operator: Any,
    data: Any,
    terms: Sequence[Term],
    *,
    noise_std: ArrayLike,
    learn_noise: bool = False,
    settings: Settings = DEFAULT,
    start: ArrayLike | None = None,
    callback: Callable[[Result], None] | None = None,
) -> Result:
    """Approximate the posterior by the double loop of Nickisch and Seeger (2009).

    Args:
        operator: An `Operator`, a dense or sparse matrix or a SciPy `LinearOperator`, from
            (*input_shape) to (*output_shape); or a list of them with outputs of one size, one for
            each task.
        data: ([task,] *output_shape), real or complex. Each task has its own x.
        terms: The potentials. With the data they must constrain every direction of x.
        noise_std: √E|noise|² of a sample in the units of the data, one number or (task,).
        learn_noise: Whether `noise_std` is only a first guess.
        settings: `DEFAULT`, `MAP` or your own.
        start: A guess at x, ([task,] *input_shape).
        callback: Gets the result so far after each outer loop.

    Raises:
        mrisbl.errors.MrisblError: If the input is unusable or the solver diverges.
    """
    operator, data, tasks = as_tasks(operator, data)
    if isinstance(operator, PerTask) and len(set(operator.sizes)) > 1:
        raise UsageError("the operators of all tasks must have outputs of one size")
    learns = learn_noise or any(term.learn_axes is not None for term in terms)
    if learns and settings.variances == "none":
        raise UsageError("MAP estimation would learn zero; give the scales and the noise level")
    if not terms:
        raise UsageError("give at least one term")
    backprojection = operator.adjoint(data)
    image = operator.forward(backprojection)
    data = data.astype(np.result_type(data, image), copy=False)
    likelihood = Likelihood(operator, data, noise_variances(noise_std, len(data)), learn_noise)
    if start is None:
        guess = backprojection * (np.linalg.norm(data) / (np.linalg.norm(image) or 1))
    elif np.shape(start) == tasks + operator.input_shape:
        guess = np.reshape(start, backprojection.shape).astype(backprojection.dtype)
    else:
        raise UsageError(f"start must have shape {tasks + operator.input_shape}")
    prior = bounds.Bounds(tuple(_checked(term, guess).bound(guess) for term in terms))

    def result(fit: Fit) -> Result:
        assert isinstance(fit.posterior.prior, bounds.Bounds)
        mean = fit.mean.reshape(tasks + operator.input_shape)
        noise = np.sqrt(fit.posterior.likelihood.noise_variance).reshape(tasks)
        scales = [part.scale for part in fit.posterior.prior.parts]
        return Result(mean, noise, scales, fit.changes, fit.converged, fit, settings)

    report = None if callback is None else lambda fit: callback(result(fit))
    return result(double_loop(BoundPosterior(likelihood, prior), settings, guess, report))


def _as_transform(transform: Any, shape: tuple[int, ...]) -> Operator:
    if transform is None:
        return Identity(shape)
    transform = transform if isinstance(transform, Operator) else Matrix(transform)
    if transform.input_shape != shape:
        raise UsageError(f"a transform takes shape {transform.input_shape}, but x has {shape}")
    return transform


def _checked(term: Term, guess: np.ndarray) -> Term:
    term = replace(term, transform=_as_transform(term.transform, guess.shape[1:]))
    coefficients, potential = term.transform.forward(guess), term.potential
    if np.iscomplexobj(coefficients) != np.iscomplexobj(guess):
        raise UsageError("x and its transform must be both real or both complex")
    ndim = coefficients.ndim
    if any(not -ndim <= axis < ndim for axis in (*term.group_axes, *(term.learn_axes or ()))):
        raise UsageError(f"the coefficients have only {ndim} axes, the tasks' included")
    if isinstance(potential, Logistic) and term.learn_axes is not None:
        raise UsageError("the scale of a logistic potential cannot be learned")
    potential.check()
    groups = term.sum_groups(coefficients)
    for values, like in (
        (potential.scale, groups),
        (term.share, groups),
        (potential.tilt, coefficients),
    ):
        try:
            np.broadcast_to(values, like.shape)
        except ValueError:
            raise UsageError(
                f"values of shape {np.shape(values)} do not fit {like.shape}"
            ) from None
    return term
