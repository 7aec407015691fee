"""Independent priors on the parts of one unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mrisbl.inference.priors import Prior
from mrisbl.inference.samples import PosteriorSamples
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.cg import LinearMap


def each_part(maps: Sequence[LinearMap], x: Array) -> Array:
    """Apply one map to each part of x, (batch, task, part, ...)."""
    return namespace(x).stack([apply(x[:, :, k, ...]) for k, apply in enumerate(maps)], axis=2)


@dataclass(frozen=True)
class SeparatePriors:
    """One prior for each index of the axis after the tasks."""

    parts: Sequence[Prior]

    def normal(self, x: Array) -> Array:
        return each_part([prior.normal for prior in self.parts], x)

    def white_noise(self, rng: np.random.Generator, count: int, like: Array) -> list[Any]:
        return [prior.white_noise(rng, count, like[:, 0, ...]) for prior in self.parts]

    def perturbation(self, white_noise: list[Any]) -> Array:
        parts = [p.perturbation(noise) for p, noise in zip(self.parts, white_noise, strict=True)]
        return namespace(parts[0]).stack(parts, axis=2)

    def refit(self, mean: Array, spread: PosteriorSamples) -> Self:
        parts = [
            prior.refit(mean[:, k, ...], PosteriorSamples(spread.vectors[:, :, k, ...]))
            for k, prior in enumerate(self.parts)
        ]
        return replace(self, parts=parts)
