"""A noise variance for each sample: thermal noise, model error and outliers.

Real scans miss the model by a share of the signal, through errors of the trajectory,
off-resonance or flow. One level for all samples would rise to absorb that, and drown the faint
outer samples that hold the detail.
"""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from mrisbl.mri.encoding import Encoding

WINDOW = 21  # neighbours along the readout that share a variance
QUIET_PERCENTILE = 35  # so many of the samples are taken to have thermal noise alone
OUTLIER = 6.0  # times its neighbours' variance, from which a sample keeps its own
# Noise stays white unless the residual is this many times the thermal noise's energy, and the
# rest of it is this share of the data's norm. Sound Cartesian scans stay under 2.5%.
CLEAR_EXCESS, CLEAR_MODEL_ERROR = 2.0, 0.04


def local_variance(energies: np.ndarray) -> np.ndarray:
    """From the expected squared residual of each sample, in the order of the readouts."""
    pooled = uniform_filter1d(energies.astype(float), WINDOW, mode="wrap")
    return np.where(energies > OUTLIER * pooled, energies, pooled)


def thermal_variance(local: np.ndarray) -> float:
    return float(np.percentile(local, QUIET_PERCENTILE))


def model_error(energies: np.ndarray, thermal: float, data_energy: float) -> float:
    """The residual's norm beyond thermal noise, as a share of the data's."""
    return math.sqrt(max(energies.sum() - thermal * len(energies), 0) / data_energy)


def sample_variances(energies: np.ndarray, least: float, data_energy: float) -> np.ndarray | None:
    """Of one contrast, or None if its noise passes for white. The smallest is the thermal one.

    `energies` are the expected squared residuals, and `data_energy` the sum of the squared
    samples, both averaged over the coils. The thermal variance is at least `least`.
    """
    local = local_variance(energies)
    thermal = max(thermal_variance(local), least)
    is_clear = energies.mean() > CLEAR_EXCESS * thermal
    if is_clear and model_error(energies, thermal, data_energy) > CLEAR_MODEL_ERROR:
        return np.maximum(local, thermal)
    return None


def borrowed_weights(weights: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Samples that were left out get the weight of those at the same distance from the centre."""
    filled = weights.copy()
    for row, sampling in zip(filled, encoding.samplings, strict=True):
        rings = np.linalg.norm(sampling.frequencies, axis=0).astype(int)
        row, used = row[: len(rings)], row[: len(rings)] > 0
        counts = np.bincount(rings[used])
        variances = np.bincount(rings[used], 1 / row[used])[counts > 0] / counts[counts > 0]
        row[~used] = 1 / np.interp(rings[~used], np.flatnonzero(counts), variances)
    return filled
