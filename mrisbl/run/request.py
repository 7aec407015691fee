"""What the user asked for: one reconstruction, from input files to an output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mrisbl.formats.options import ReadOptions
from mrisbl.mri.settings import Settings


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Path]
    output: Path
    settings: Settings = field(default_factory=Settings)
    read_options: ReadOptions = field(default_factory=ReadOptions)
    noise: float | Path | None = None
    slices: list[int] | None = None
    exports: Sequence[str] = ()
    save_maps: bool = False
    save_draws: bool = False
    threads: int | None = None
    memory: int | None = None  # bytes
    overwrite: bool = False
    resume: bool = False
    shard: tuple[int, int] | None = None  # which, of how many
    scheduler: str | None = None  # the address of a Dask cluster

    @property
    def continues(self) -> bool:
        """Whether it builds on what the same run has stored."""
        return self.resume or self.shard is not None

    @property
    def files(self) -> dict[str, Path]:
        """All that is read, by its role."""
        inputs = {f"input {n}": path for n, path in enumerate(self.inputs, 1)}
        others = vars(self.read_options) | {"noise": self.noise}
        return inputs | {role: path for role, path in others.items() if isinstance(path, Path)}


def default_output(first_input: Path) -> Path:
    return Path(f"{Path(first_input.name.removesuffix('.gz')).stem}_recon")


def parse_noise(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)
