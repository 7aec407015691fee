"""The error that coil maps add where they are hard to find: from few lines, or in folded tissue."""

from dataclasses import replace
from typing import cast

import numpy as np

from mrisbl.inference.engine import Fit
from mrisbl.inference.posterior import Estimate
from mrisbl.linalg.arrays import Array, namespace, spatial_axes, squared_magnitude, to_device
from mrisbl.linalg.cg import Limits
from mrisbl.linalg.coils import CoilMaps, CoilMapSets
from mrisbl.linalg.stencil import blur
from mrisbl.mri.calibration import Problem
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.error_maps import combine_sets
from mrisbl.mri.likelihood import CoilLikelihood

GHOST_SHARE = 0.5  # of the error in a filled centre of k-space, which reaches the image as ghosts
LIMITS = Limits(5)
POOLING_WIDTH = 2.0  # pixels
# Both estimates come from the same samples, so their difference shows only part of their error.
UNSEEN = 4.0


def map_variance(problem: Problem, fit: Fit, mean: Array) -> Array:
    """Of each real part of the (contrast, *grid) mean."""
    if problem.other_maps:
        return _disagreement(fit, mean, problem.other_maps())
    xp = namespace(mean)
    power = xp.mean(squared_magnitude(mean), axis=spatial_axes(mean.ndim - 1), keepdims=True)
    return (GHOST_SHARE * problem.calibration_miss) ** 2 * power


def _disagreement(fit: Fit, mean: Array, other_maps: Array) -> Array:
    """Solve again with a second estimate of the (set, coil, *grid) maps, and compare magnitudes."""
    xp, likelihood = namespace(mean), cast(CoilLikelihood, fit.posterior.likelihood)
    coils = CoilMapSets([CoilMaps(one) for one in xp.unstack(other_maps)])
    energy = float(xp.mean(likelihood.operator.coils.sets[0].energy))
    mixing = to_device(np.linalg.pinv(likelihood.colouring), mean, mean.dtype)
    # After compression, `colouring` has a gain of its own.
    mixing *= (energy / float(xp.mean(coils.mixed(mixing).sets[0].energy))) ** 0.5
    other = replace(
        likelihood, operator=Encoding(coils.mixed(mixing), likelihood.operator.samplings)
    )
    images = (
        replace(fit.posterior, likelihood=other).mean(LIMITS, Estimate(fit.mean[None, ...])).value
    )
    difference = xp.abs(combine_sets(images[0, ...], images, other_maps)[0]) - xp.abs(mean)
    return UNSEEN * blur(difference**2, POOLING_WIDTH, mean.ndim - 1)
