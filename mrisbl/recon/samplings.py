"""The sampling of each contrast of a measurement."""

import numpy as np

from mrisbl.linalg.fourier import MaskedFourier
from mrisbl.linalg.sampling import Sampling
from mrisbl.scan import Measurement


def samplings_of(measurement: Measurement) -> list[Sampling]:
    like = np.zeros(0, np.complex64)
    if measurement.trajectory is None:
        return [MaskedFourier(counts, like) for counts in measurement.counts]
    from mrisbl.linalg.nonuniform import NonuniformFourier

    grid = measurement.counts.shape[1:]
    return [
        NonuniformFourier(points[taken], taken.nonzero()[0], grid, like)
        for points, taken in zip(measurement.trajectory, measurement.taken, strict=True)
    ]
