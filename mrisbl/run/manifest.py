"""run.json: which run a folder holds, and enough to write its result without the input.

Every release reads what earlier ones stored, so a new field needs a default.
"""

import hashlib
import os
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.arrays import split_name
from mrisbl.formats.containers import cfl
from mrisbl.formats.files import reading
from mrisbl.formats.parts import bids_partner
from mrisbl.formats.result import FORMAT_VERSION
from mrisbl.mri.settings import Settings
from mrisbl.mri.volumes import Slab
from mrisbl.run.plan import Plan
from mrisbl.run.request import Job
from mrisbl.run.units import Unit, all_units
from mrisbl.scan import Geometry, Index, Scan

# Between blocks the thread waits for the interpreter's lock, which imports hold meanwhile.
BLOCK_BYTES = 16 << 20


class Identity(msgspec.Struct, frozen=True):
    """All that decides a result. Units belong together only where all of it is equal.

    It holds no file name and no release, so a run can be moved and outlives an upgrade.
    """

    files: dict[str, list[str]]  # by role: checksums, then the name of the chosen array
    options: dict[str, Any]  # those that were given
    settings: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        """It changes with the format, so units of two formats never share a folder."""
        content = msgspec.json.encode([FORMAT_VERSION, self], order="sorted")
        return hashlib.sha256(content).hexdigest()[:16]

    def changes(self, other: "Identity") -> list[str]:
        """A setting that is newer than a stored run counts as having had its default."""
        defaults = msgspec.to_builtins(Settings())
        ours, theirs = (defaults | one.settings | one.options | one.files for one in (self, other))
        return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def identify(job: Job) -> Identity:
    files = {}
    for role, path in job.files.items():
        array = split_name(path)[1]
        files[role] = [*map(_checksum, _stored_files(path)), *([array] if array else [])]
    options = vars(job.read_options) | {
        "noise": job.noise,
        "slices": sorted(set(job.slices or ())),
        "export": sorted(set(job.exports)),
        "save_maps": job.save_maps,
        "save_draws": job.save_draws,
    }
    given = {name: value for name, value in options.items() if value and name not in files}
    return Identity(files, *msgspec.json.decode(msgspec.json.encode([given, job.settings])))


def input_files(job: Job) -> list[Path]:
    return [file for path in job.files.values() for file in _stored_files(path)]


class Stamps:
    """Sizes and times: a cheap sign that an input was written to since its checksum was taken."""

    def __init__(self, job: Job) -> None:
        self._seen = {file: self._stamp(file) for file in input_files(job)}

    def check(self) -> None:
        for file, stamp in self._seen.items():
            if self._stamp(file) != stamp:
                raise DataError(f"{file}: changed while it was being read; start again")

    @staticmethod
    def _stamp(file: Path) -> tuple[int, int]:
        return (stat := file.stat()).st_size, stat.st_mtime_ns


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
    phase_reference: list[tuple[float, float]] = []  # real and imaginary part for each coil

    @classmethod
    def of(cls, job: Job, plan: Plan, identity: Identity) -> Self:
        stem = os.fsencode(job.inputs[0].stem).decode(errors="replace")
        return cls(
            FORMAT_VERSION,
            identity.fingerprint,
            identity,
            Layout.of(plan.scan),
            plan.indices,
            [(s.solved.start, s.solved.stop, s.kept.start, s.kept.stop) for s in plan.slabs],
            job.shard[1] if job.shard else 1,
            stem=stem if "fastmri" in job.exports else "",
            phase_reference=[(value.real, value.imag) for value in plan.phase_reference.tolist()],
        )

    def impose(self, plan: Plan) -> None:
        """Another release or machine might have chosen these otherwise."""
        plan.slabs = self.slabs
        plan.phase_reference = np.array([complex(*v) for v in self.phase_reference], np.complex64)

    def changes(self, other: "Manifest") -> list[str]:
        ours, theirs = ((run.layout.sizes, run.layout.crop) for run in (self, other))
        return self.identity.changes(other.identity) or ["the input's axes"] * (ours != theirs)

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
        if (version := stored["format_version"]) not in (1, FORMAT_VERSION):
            raise DataError(f"has format version {version}; upgrade mrisbl")
        return msgspec.convert(stored, Manifest)


def _stored_files(path: Path) -> list[Path]:
    """BART and BIDS keep an array in two. What is no regular file is left for its reader."""
    path = split_name(path)[0]
    files = [path]
    if path.is_file():
        files += filter(
            None, (bids_partner(path, "real", "imag"), bids_partner(path, "mag", "phase"))
        )
    if path.suffix in (".cfl", ".hdr") and (header := path.with_suffix(".hdr")).is_file():
        with reading(path):
            files = [cfl.data_file(path), header]
    return [file for file in files if file.is_file()]


def _checksum(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        digest = hashlib.sha256()
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
        return digest.hexdigest()
