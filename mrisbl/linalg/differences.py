"""Periodic finite differences."""

import numpy as np

from mrisbl.linalg.stencil import Stencil


class Differences(Stencil):
    """One band for each axis: the pixel `step` further along it, less the pixel itself."""

    def __init__(self, shape: tuple[int, ...], step: int = 1) -> None:
        axes = np.eye(len(shape), dtype=int)
        offsets = np.vstack([0 * axes[0], step * axes])
        super().__init__(shape, offsets, np.hstack([-np.ones((len(shape), 1)), axes]))
