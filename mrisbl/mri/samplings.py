"""The sampling of each contrast of a measurement."""

from mrisbl.errors import UsageError
from mrisbl.linalg.arrays import Array
from mrisbl.linalg.devices import HOST
from mrisbl.linalg.dispatch import is_on_host
from mrisbl.mri.sampling import MaskedFourier, Sampling
from mrisbl.scan import Measurement


def samplings_of(measurement: Measurement, like: Array = HOST) -> list[Sampling]:
    if measurement.trajectory is None:
        return [MaskedFourier(counts, like) for counts in measurement.counts]
    if not is_on_host(like):
        raise UsageError("non-Cartesian data cannot be solved on the GPU; leave out --device cuda")
    from mrisbl.mri.nonuniform import NonuniformFourier

    grid = measurement.counts.shape[1:]
    return [
        NonuniformFourier(points[taken], taken.nonzero()[0], grid, like)
        for points, taken in zip(measurement.trajectory, measurement.taken, strict=True)
    ]
