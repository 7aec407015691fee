"""One unit of k-space in BART's files, and the commands that reconstruct it."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrisbl.benchmark.measure import measure_command
from mrisbl.formats.arrays import read_array
from mrisbl.formats.containers import cfl
from mrisbl.linalg.arrays import spatial_axes
from mrisbl.scan import ENCODED_AXES

CONTRAST = cfl.DIMENSIONS["contrast"]


@dataclass(frozen=True)
class Recipe:
    ecalib: str  # options, such as "-m2"
    penalty: str  # options of `pics`, up to the weight
    iterations: int
    weight: float = 0.0

    @property
    def pics(self) -> str:
        return f"-i{self.iterations} {self.penalty}:{self.weight:g}"


def penalties(n_contrasts: int, n_coils: int, n_spatial: int, ecalib: str) -> list[Recipe]:
    """Wavelets and total variation, joint over the contrasts, and a locally low rank."""
    space, joint = 2**n_spatial - 1, 2**CONTRAST * (n_contrasts > 1)
    iterations = 100 if n_coils > 1 else 400  # one coil converges slowly
    recipes = [
        Recipe(ecalib, f"-e -R W:{space}:{joint}", iterations),
        Recipe(ecalib, f"-u0.05 -R T:{space}:{joint}", 2 * iterations),
    ]
    return recipes + [Recipe(ecalib, f"-e -b8 -R L:{space}:{space}", iterations)] * bool(joint)


class Bart:
    """Writes (contrast, coil, *grid) k-space, and any (coil, *grid) maps, into `folder`.

    With a `trajectory`, k-space is (contrast, coil, *samples). The trajectory is (*samples, axis)
    or (contrast, *samples, axis), in cycles per field of view along the axes of `grid`.
    """

    def __init__(
        self,
        folder: Path,
        kspace: np.ndarray,
        grid: tuple[int, ...],
        maps: np.ndarray | None = None,
        trajectory: np.ndarray | None = None,
    ) -> None:
        self._folder, self._grid, self._is_cartesian = folder, grid, trajectory is None
        self._n_contrasts, n_coils = kspace.shape[:2]
        self._calibration_seconds: dict[str, float] = {}
        self.calibrates = maps is None and n_coils > 1
        # On a Cartesian axis of odd size, `pics` has the image's centre one pixel later.
        self._shifts = np.array(grid) % 2 * self._is_cartesian
        if trajectory is not None:
            kspace = kspace.reshape(self._n_contrasts, n_coils, -1, 1)
            points = trajectory.reshape(-1, 1, kspace.shape[2], len(grid))[..., ::-1]
            points = np.pad(points, [(0, 0)] * 3 + [(0, 3 - len(grid))])
            self._write("points", np.broadcast_to(points, (len(kspace), *points.shape[1:])))
        self._write("kspace", kspace)
        if not self.calibrates:
            maps = np.ones((1, *grid)) if maps is None else maps
            self._write("maps", np.roll(maps, self._shifts, spatial_axes(len(grid)))[None])

    def script(self, recipe: Recipe) -> str:
        """A shell command for all the work, from k-space to the image."""
        return self._in_folder(*self._calibration(recipe), self._pics(recipe))

    def run(self, recipe: Recipe) -> tuple[np.ndarray, float]:
        """Magnitudes, (contrast, *grid), and the seconds that calibration and `pics` take."""
        if recipe.ecalib not in self._calibration_seconds:
            self._calibration_seconds = {recipe.ecalib: self._shell(*self._calibration(recipe))}
        seconds = self._calibration_seconds[recipe.ecalib] + self._shell(self._pics(recipe))
        return self.image(), seconds

    def image(self) -> np.ndarray:
        """The magnitudes that the last run left."""
        sets = read_array(self._folder / "image.cfl").T.reshape(self._n_contrasts, -1, *self._grid)
        image = np.hypot.reduce(abs(sets), axis=1)
        return np.roll(image, -self._shifts, spatial_axes(len(self._grid)))

    def _calibration(self, recipe: Recipe) -> list[str]:
        if not self.calibrates:
            return []
        commands = [f"bart slice {CONTRAST} 0 kspace first"]
        if not self._is_cartesian:
            sizes = ":".join(map(str, (*self._grid[::-1], 1)[:3]))
            commands += [
                f"bart slice {CONTRAST} 0 points first_points",
                f"bart nufft -i -t -d{sizes} first_points first coils",
                "bart fft -u 7 coils first",
            ]
        return [*commands, f"bart ecalib {recipe.ecalib} first maps"]

    def _pics(self, recipe: Recipe) -> str:
        points = "" if self._is_cartesian else "-t points "
        return f"bart pics -d0 -S {points}{recipe.pics} kspace maps image"

    def _in_folder(self, *commands: str) -> str:
        return " && ".join([f"cd {shlex.quote(str(self._folder))}", *commands])

    def _shell(self, *commands: str) -> float:
        return measure_command(["sh", "-c", self._in_folder(*commands)]).seconds

    def _write(self, name: str, values: np.ndarray) -> None:
        axes = ("contrast", "coil", *ENCODED_AXES[2 - values.ndim :])
        sizes = dict(zip(axes, values.shape, strict=True))
        with cfl.create(self._folder / f"{name}.cfl", sizes, overwrite=True) as (file, _):
            values.astype(cfl.DTYPE).tofile(file)
