"""run.json: enough about an unfinished run to write its result without the input.

Every release reads what earlier ones stored, so a new field needs a default.
"""

from pathlib import Path
from typing import NoReturn, Self

import msgspec
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.files import reading
from mrisbl.run.plan import Plan
from mrisbl.run.slabs import Slab
from mrisbl.run.store.identity import Identity
from mrisbl.run.units import Unit, all_units
from mrisbl.scan import Geometry, Index, Scan

PARTIAL_VERSION = 1


class Layout(msgspec.Struct, frozen=True):
    """How the input was understood."""

    format: str
    sizes: dict[str, int]
    crop: tuple[int, ...] | None
    affine: list[list[float]] | None
    voxel_size: tuple[float, float, float] | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, scan: Scan) -> Self:
        affine, voxel_size = scan.geometry.affine, scan.geometry.voxel_size
        sizes = {axis: int(size) for axis, size in scan.sizes.items()}
        crop, voxel_size = (
            None if v is None else np.asarray(v).tolist() for v in (scan.crop, voxel_size)
        )
        affine = None if affine is None else affine.tolist()
        values = scan.format, sizes, crop, affine, voxel_size, scan.notes
        return msgspec.convert(dict(zip(cls.__struct_fields__, values, strict=True)), cls)

    def scan(self) -> Scan:
        """One without samples."""

        def read(index: Index) -> NoReturn:
            raise RuntimeError("a stored run holds no samples")

        geometry = Geometry(None if self.affine is None else np.array(self.affine), self.voxel_size)
        return Scan(self.format, self.sizes, read, geometry, self.crop, notes=self.notes)


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    fingerprint: str
    identity: Identity
    layout: Layout
    indices: list[tuple[int, ...]]
    cuts: list[tuple[int, int, int, int]]  # each slab's solved and kept planes, as start and stop
    shards: int  # as the first to start was told; it only serves to name the missing ones
    replaces: list[str] = []  # the files of an earlier result
    stem: str = ""  # of the input's name; kept only for the export that is named after it

    @classmethod
    def of(cls, plan: Plan, identity: Identity, shards: int) -> Self:
        cuts = [(s.solved.start, s.solved.stop, s.kept.start, s.kept.stop) for s in plan.slabs]
        layout = Layout.of(plan.scan)
        return cls(
            PARTIAL_VERSION, identity.fingerprint, identity, layout, plan.indices, cuts, shards
        )

    @property
    def slabs(self) -> list[Slab]:
        return [Slab(range(*cut[:2]), range(*cut[2:])) for cut in self.cuts]

    @property
    def units(self) -> list[Unit]:
        return all_units(self.indices, self.slabs)


def read_manifest(path: Path) -> Manifest | None:
    with reading(path):
        try:
            stored = msgspec.json.decode(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        if (version := stored["format_version"]) != PARTIAL_VERSION:
            raise DataError(f"has format version {version}; upgrade mrisbl")
        return msgspec.convert(stored, Manifest)
