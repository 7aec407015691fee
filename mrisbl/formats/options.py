"""What the user can say about an input that the file itself does not."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mrisbl.formats.containers.stored import Origin

TRAJECTORY_UNITS = ("cycles-per-pixel", "cycles-per-fov", "radians")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name."""

    mask: "Origin | None" = None  # FILE, or FILE:NAME for one array of several
    maps: "Origin | None" = None
    noise_scan: Path | None = None  # a raw file whose noise readouts serve the input
    repeats: str | None = None  # "averages" or "contrasts"
    axes: str | None = None  # such as "coil,y,x"
    dataset: str | None = None
    readout_transformed: bool = False
    coil_images: bool = False
    centre_in_corner: str | None = None  # encoded axes such as "y,x", or "none"
    mask_centre_in_corner: str | None = None
    origin_in_corner: str | None = None
    imaginary: Path | None = None
    phase: Path | None = None
    phase_range: tuple[float, float] | None = None
    trajectory: "Origin | None" = None
    trajectory_units: str | None = None
    matrix: tuple[int, ...] | None = None  # the image's (z,) y, x for a trajectory
