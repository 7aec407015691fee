"""One module for each way to reconstruct. Its `build(likelihood, settings, rng)` gives a Model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models import differences, map, orthogonal, pooled, sense, vb
from mrisbl.mri.models.model import Model
from mrisbl.mri.settings import Settings


@dataclass(frozen=True)
class Method:
    build: Callable[[CoilLikelihood, Settings, np.random.Generator], Model]
    most_sets: int = 1  # of coil maps
    cross_validates: bool = False
    mends_lines: bool = False  # estimates motion and phase errors between Cartesian lines


METHODS = {  # by `Settings.model`
    "pooled": Method(pooled.build, most_sets=2, cross_validates=True, mends_lines=True),
    "orthogonal": Method(orthogonal.build),
    "differences": Method(differences.build),
    "vb": Method(vb.build),
    "map": Method(map.build),
    "sense": Method(sense.build),
}
