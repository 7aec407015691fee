"""A 3-D scan as a few (z, y) planes. Whole readouts make each x a problem of its own."""

import numpy as np

from mrisbl.linalg.arrays import squared_magnitude
from mrisbl.linalg.fft import to_image
from mrisbl.scan import Measurement


def planes(volume: Measurement, count: int) -> list[Measurement]:
    """The planes lie in the middle of `count` slabs that hold equal shares of the energy."""
    energy = np.zeros(volume.counts.shape[-1])
    for index in np.ndindex(volume.kspace.shape[:2]):
        hybrid = to_image(volume.kspace[index], [-1]).astype(np.complex128)
        energy += squared_magnitude(hybrid).sum((0, 1))
    shares = (np.arange(count) + 0.5) / count
    places = np.unique(np.searchsorted(energy.cumsum(), shares * energy.sum()))
    rows = to_image(np.eye(len(energy), dtype=np.complex64), [-1]).T[places]
    counts, calibration, maps = volume.counts.max(-1), volume.calibration, volume.maps
    return [
        Measurement(
            volume.kspace @ row,
            counts,
            None if calibration is None else calibration @ row,
            None if maps is None else maps[..., x],
        )
        for x, row in zip(places, rows, strict=True)
    ]
