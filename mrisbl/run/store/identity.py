"""All that decides a result. Units belong together only where all of it is equal."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from mrisbl.formats.arrays import split_name
from mrisbl.formats.containers import cfl
from mrisbl.formats.files import reading
from mrisbl.formats.parts import bids_partner
from mrisbl.mri.settings import Settings
from mrisbl.run.request import Job

Stamps = dict[Path, tuple[int, int]]
# Between blocks the thread waits for the interpreter's lock, which imports hold meanwhile.
BLOCK_BYTES = 16 << 20


class Identity(msgspec.Struct, frozen=True):
    """It holds no file name and no version, so a run can be moved and outlives an upgrade."""

    files: dict[str, list[str]]  # by role: checksums, then the name of the chosen array
    options: dict[str, Any]  # those that were given
    settings: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:16]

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


def stamps(job: Job) -> Stamps:
    """Sizes and times: a cheap sign that a file was written to since its checksum was taken."""
    found = {}
    for file in (file for path in job.files.values() for file in _stored_files(path)):
        with suppress(OSError):
            found[file.absolute()] = (stat := file.stat()).st_size, stat.st_mtime_ns
    return found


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
