"""How many directions among the coils each column of the image needs."""

from dataclasses import replace

import numpy as np

from mrisbl.linalg.arrays import leading, namespace, squared_magnitude, to_host
from mrisbl.linalg.coils import CoilMaps
from mrisbl.linalg.stencil import blur
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.line_encoding import LineEncoding, has_whole_lines, mixed_by_column
from mrisbl.mri.mixing import FEWEST_COILS

DROPPED_ENERGY = 1.0  # as a share of the noise's
BRIGHTNESS_WIDTH = 4.0  # pixels
STRIDE = 3  # maps are smooth, so some of their rows show their span


def with_narrow_columns(likelihood: CoilLikelihood) -> CoilLikelihood:
    """Unchanged without whole lines of one plane, or with a second set of maps, which is faint."""
    encoding, n_coils = likelihood.operator, likelihood.data.shape[1]
    is_plain = len(encoding.grid) == 2 and len(encoding.coils.sets) == 1
    if not (is_plain and has_whole_lines(encoding.samplings) and n_coils > FEWEST_COILS):
        return likelihood
    energies, directions = np.linalg.eigh(_signal_over_noise(likelihood))
    rank = max(int(np.sum(np.cumsum(energies.sum(0)) > DROPPED_ENERGY)), FEWEST_COILS)
    if rank == n_coils:
        return likelihood
    bases, maps = directions[..., -rank:], encoding.coils.sets[0].maps
    narrow = LineEncoding(bases, mixed_by_column(bases.conj().mT, maps), encoding.samplings)
    # What the dropped directions hold of the image would otherwise be taken for noise.
    rest = Encoding(CoilMaps(maps - narrow.coils.sets[0].maps), encoding.samplings)
    dropped = rest.forward(likelihood.first_image)
    return replace(likelihood, operator=narrow, data=likelihood.data - dropped)


def _signal_over_noise(likelihood: CoilLikelihood) -> np.ndarray:
    """(x, coil, coil): each column's energy in the samples, over that of all their noise."""
    xp, maps = namespace(likelihood.data), likelihood.operator.coils.sets[0].maps
    levels = leading(likelihood.noise_variance, maps)
    power = xp.sum(squared_magnitude(likelihood.first_image) / levels, axis=0)
    seen = to_host(maps[:, ::STRIDE, :] * xp.sqrt(blur(power, BRIGHTNESS_WIDTH, 2)[::STRIDE, :]))
    columns = np.ascontiguousarray(seen.transpose(2, 0, 1))
    return columns @ columns.conj().mT * (STRIDE / likelihood.sample_counts.sum())
