"""Sparse Bayesian learning for any linear problem, `data = operator(x) + noise` with x sparse.

>>> import numpy as np
>>> from mrisbl import sbl
>>> rng = np.random.default_rng(0)
>>> matrix, x = rng.standard_normal((40, 100)), np.zeros(100)
>>> x[[3, 70]] = 1.0, -2.0
>>> result = sbl.solve(matrix, matrix @ x + 0.01 * rng.standard_normal(40), noise_std=0.01)
>>> result.mean[[3, 70]].round(1).tolist()
[1.0, -2.0]
"""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from mrisbl.errors import UsageError
from mrisbl.inference.engine import Fit
from mrisbl.inference.estimators import Draws
from mrisbl.inference.priors import DiagonalPrior, sparse_bayesian
from mrisbl.inference.sparse import (
    DEFAULT,
    EXACT,
    FAST,
    PUBLISHED,
    Settings,
    fit_sparse,
    nonnegative_sparse_bayesian,
)
from mrisbl.inference.tasks import as_tasks, noise_variances
from mrisbl.linalg.arrays import components
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.matrices import Matrix
from mrisbl.linalg.operator import Adjoint, Diagonal, Identity, Operator, RealToComplex
from mrisbl.linalg.transforms import Convolution, Dct, Fourier, Undersampling
from mrisbl.linalg.wavelets import OrthogonalWavelet

__all__ = [
    "DEFAULT",
    "EXACT",
    "FAST",
    "PUBLISHED",
    "Adjoint",
    "Convolution",
    "Dct",
    "Diagonal",
    "Fourier",
    "Identity",
    "Limits",
    "Matrix",
    "Operator",
    "OrthogonalWavelet",
    "RealToComplex",
    "Result",
    "Settings",
    "Undersampling",
    "solve",
]

DRAWS_AT_ONCE = 8
DRAW_LIMITS = Limits(1000, 1e-8)


@dataclass(frozen=True)
class Result:
    """The Gaussian posterior of x under the learned prior.

    Attributes:
        mean: ([task,] *input_shape), in the units of x. The task axis is there if the data had it.
        prior_variance: E|x|² of each coefficient, (*input_shape), shared by the tasks. It is tiny
            where a coefficient is pruned.
        noise_std: √E|noise|² of a sample, given or learned, ([task]), in the units of the data.
        changes: Of the mean in each EM iteration, relative to its norm.
    """

    mean: np.ndarray
    prior_variance: np.ndarray
    noise_std: np.ndarray
    changes: list[float]
    _fit: Fit = field(repr=False)
    _exact: bool = field(repr=False)

    def variance(
        self, transform: Operator | None = None, draws: int = 64, seed: int = 0
    ) -> np.ndarray:
        """E|x − mean|² of each coefficient, or of each element of `transform(x)`.

        Args:
            transform: An `Operator` on x, such as a wavelet synthesis.
            draws: The least number of posterior samples, which leave a relative error of about
                √(2 / draws). Exact EM needs none, and has no error.
            seed: Of the samples.

        Returns:
            An array shaped like `mean` or `transform(mean)`, in the square of its units.
        """
        if draws < 1:
            raise UsageError("draws must be at least 1")
        transform = transform or Identity(self.prior_variance.shape)
        if self._exact:
            variance = self._fit.spread.variance(transform)
        else:
            rng, batches = np.random.default_rng(seed), math.ceil(draws / DRAWS_AT_ONCE)
            estimators = (Draws(DRAWS_AT_ONCE, DRAW_LIMITS, rng) for _ in range(batches))
            variance = sum(e(self._fit.posterior).variance(transform) for e in estimators) / batches
        return variance.reshape(self.noise_std.shape + variance.shape[1:])


def solve(
    operator: Any,
    data: Any,
    *,
    noise_std: ArrayLike | None = None,
    nonnegative: bool = False,
    settings: Settings = DEFAULT,
    seed: int = 0,
) -> Result:
    """Learn a prior variance for each coefficient of x, and return the posterior.

    This is expectation maximisation. The E-step finds the posterior mean by conjugate gradients
    (CG), and its variances from random probes; the M-step refits the prior variances to them.
    See Lin, Song, Bilgic and Ba, "High-Dimensional Sparse Bayesian Learning without Covariance
    Matrices" (2022).

    Args:
        operator: An `Operator`, a dense or sparse matrix or a SciPy `LinearOperator`, from
            (*input_shape) to (*output_shape); or a list of them, one for each task.
        data: ([task,] *output_shape), real or complex, or a list with an array for each task.
            Tasks share the prior variances.
        noise_std: √E|noise|² of a sample in the units of the data, one number or (task,).
            Learned if not given.
        nonnegative: Whether x is real and at least zero.
        settings: `DEFAULT`, `FAST`, `PUBLISHED`, `EXACT` or your own.
        seed: Of the probes.

    Raises:
        mrisbl.errors.MrisblError: If the input is unusable or the solver diverges.
    """
    operator, data, tasks = as_tasks(operator, data)
    unknowns = operator.adjoint(data)
    if nonnegative and np.iscomplexobj(unknowns):
        raise UsageError("complex unknowns cannot be non-negative; use `operator @ RealToComplex`")
    data = data.astype(np.result_type(data, operator.forward(unknowns)), copy=False)
    noise_variance = None if noise_std is None else noise_variances(noise_std, len(data))
    rule = nonnegative_sparse_bayesian if nonnegative else sparse_bayesian
    fit = fit_sparse(operator, data, noise_variance, rule, settings, np.random.default_rng(seed))
    mean = fit.mean.reshape(tasks + operator.input_shape)
    precision = cast(DiagonalPrior, fit.posterior.prior).precision
    return Result(
        mean.clip(0) if nonnegative else mean,
        components(mean) / np.broadcast_to(precision, fit.mean.shape)[0],
        np.sqrt(fit.posterior.likelihood.noise_variance).reshape(tasks),
        fit.changes,
        fit,
        settings.exact,
    )
