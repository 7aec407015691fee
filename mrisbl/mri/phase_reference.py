"""One phase reference for all the units of a scan.

Coil maps are known only up to a phase at each pixel. We give the image the phase of one virtual
coil, Σ conj(reference) · coil image. With one reference for the whole scan, the phase is then
as continuous between slices, frames and contrasts as that of the coil images.

A unit is still solved with its own principal virtual coil. The common one may have a null inside
this unit's object, around which the phase winds, and the prior would take that for an edge.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrisbl.errors import DataError
from mrisbl.linalg.arrays import phase_factor
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.scan import Index, Reconstruction, Scan

SLICES_CONSULTED = 3


def scan_reference(scan: Scan, read_kspace: Callable[[Index], np.ndarray]) -> np.ndarray:
    """(coil,) weights: the principal virtual coil of one volume, or of a few slices far apart.

    `read_kspace` gives a unit's (contrast, coil, ...) samples. Units that are empty or bad are
    passed over. The choice depends on the scan alone, and not on which units are to be solved.
    """
    indices = list(np.ndindex(scan.stack_shape))
    count = min(SLICES_CONSULTED if len(scan.grid) == 2 else 1, len(indices))
    contrasts: list[np.ndarray] = []
    for share in np.array_split(np.arange(len(indices)), count):
        for number in np.roll(share, -(len(share) // 2)):
            try:
                measured = measured_samples(read_kspace(indices[number]))
            except DataError:
                continue
            if measured:
                contrasts += measured
                break
    return phase_reference(contrasts or [np.ones((scan.sizes.get("coil", 1), 1))])


def measured_samples(kspace: np.ndarray) -> list[np.ndarray]:
    """(coil, sample) of each contrast that has any."""
    return [samples[:, samples.any(0)] for samples in kspace if samples.any()]


def referred(result: Reconstruction, reference: np.ndarray) -> Reconstruction:
    """Images and draws in the phase of `reference`, and maps that give the same coil images."""
    if result.maps is None:
        return result
    turn = phase_factor(np.tensordot(reference.conj(), result.maps, 1))
    return replace(
        result,
        mean=result.mean * turn,
        sets=None if result.sets is None else result.sets * turn,
        draws=None if result.draws is None else result.draws * turn,
        maps=result.maps * turn.conj(),
    )
