"""report.png, from one unit."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np

from mrisbl.linalg.arrays import central
from mrisbl.mri.zero_filled import zero_filled
from mrisbl.report.summary import draw_summary
from mrisbl.run.units import Unit, unit_name
from mrisbl.scan import Measurement, Reconstruction, Scan


def draw_unit(
    file: BinaryIO, scan: Scan, unit: Unit, measurement: Measurement, result: Reconstruction
) -> None:
    """Of a slab, the middle (z, y) plane is shown."""
    kept, mask = central(scan.grid, scan.image_shape), measurement.mask
    names = [unit_name(scan, unit.index)]
    if slab := unit.slab:
        x = slab.kept[len(slab.kept) // 2]
        kept, mask = (..., slab.solved.index(x), *kept[1:-1]), mask.max(1)
        names.append(f"plane x = {x}")
    std, title = result.magnitude_std, ", ".join(filter(None, names))
    std = std[kept] if std is not None and np.isfinite(std).all() else None
    draw_summary(
        file,
        zero_filled=abs(zero_filled(measurement))[kept],
        reconstruction=replace(result, mean=result.mean[kept], magnitude_std=std),
        mask=mask,
        title=f"mrisbl recon: {title}" if title else "mrisbl recon",
    )
