"""The most probable image under the model of `vb`."""

from dataclasses import replace
from typing import cast

import numpy as np

from mrisbl.inference.bounds import Bound
from mrisbl.inference.double_loop import no_spread
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models import vb
from mrisbl.mri.models.model import Model
from mrisbl.mri.settings import Settings


def build(likelihood: CoilLikelihood, settings: Settings, rng: np.random.Generator) -> Model:
    """Without variances, learned scales and noise levels collapse, so `vb` learns them first."""
    model = vb.build(likelihood, settings, rng)
    fit = model.fit()
    learned = cast(Bound, fit.posterior.prior)
    term = replace(learned.term, learn_axes=None)
    posterior = replace(
        fit.posterior,
        likelihood=replace(fit.posterior.likelihood, learn_noise=False),
        prior=vb.LocalBound(term, learned.size, learned.scale, learned.energy, variance=0.0),
    )
    return replace(model, posterior=posterior, estimator=no_spread, start=fit.mean, draws=0)
