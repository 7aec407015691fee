"""What is known of a scan's noise before it is reconstructed."""

import numpy as np

from mrisbl.formats.containers.stored import Origin
from mrisbl.formats.noise import read_noise_covariance
from mrisbl.mri.calibration import Noise
from mrisbl.scan import Scan

GivenNoise = float | np.ndarray | Origin | None


def known_noise(scan: Scan, given: GivenNoise = None) -> Noise | None:
    """What the user gives comes before the scan's own noise readouts."""
    n_contrasts, n_coils = (scan.sizes.get(axis, 1) for axis in ("contrast", "coil"))
    if isinstance(given, Origin):
        return Noise.given(read_noise_covariance(given, n_coils), n_contrasts, n_coils)
    if given is not None:
        return Noise.given(given, n_contrasts, n_coils)
    if scan.noise_covariance is not None:
        return Noise(scan.noise_covariance, exact=False, source="noise scan")
    return None
