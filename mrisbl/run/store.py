"""An output folder that runs can share without locks, as each step is one atomic rename.

recon.partial/run.json says which run holds the folder. Its units and the result in the making lie
in recon.partial/FINGERPRINT, so a run that loses the folder can neither store nor publish.
"""

import errno
import io
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from mrisbl.errors import MrisblError, OccupiedError, StoppedError, UsageError
from mrisbl.formats.assembly import ARRAYS
from mrisbl.formats.files import NO_ROOM
from mrisbl.formats.result import RESULT_NAME
from mrisbl.run.manifest import Manifest, read_manifest
from mrisbl.run.record import UNCHECKED, Record, unit_diagnostics
from mrisbl.run.solve import Solved
from mrisbl.run.units import Unit
from mrisbl.scan import Reconstruction

RECORD_NAME, PARTIAL_NAME, MANIFEST_NAME = "recon.json", "recon.partial", "run.json"
FAILURE_NAMES = "recon.failed*.txt"
STAGING, RUBBISH, WROTE = ".staging-", ".mrisbl-rubbish-", "wrote-"
EXTRAS = ("mask", "zero_filled", "sampling", "picture")  # a unit's arrays beside its result


class Folder:
    """Files in it that are no part of a result stay."""

    def __init__(self, path: Path) -> None:
        if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (never raises)
            raise UsageError(f"{path}: is a file; give a folder for the output")
        self.path, self.partial = path, path / PARTIAL_NAME

    def manifest(self) -> Manifest | None:
        return read_manifest(self.partial / MANIFEST_NAME)

    def record(self) -> Record:
        """Empty unless a result is finished."""
        try:
            record = msgspec.json.decode((self.path / RECORD_NAME).read_bytes(), type=dict)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return {}
        if record.get("format_version") == 1:
            units = [UNCHECKED | unit for unit in record.get("units", ())]
            return record | {"verdict": "unknown", "units": units}
        return record

    def has_result_of(self, manifest: Manifest) -> bool:
        return self.record().get("fingerprint") == manifest.fingerprint

    def claim(self, manifest: Manifest) -> bool:
        """Of several that try at once, one succeeds: no folder is renamed onto a full one."""
        draft = _fresh(self.path, RUBBISH)
        try:
            (draft / manifest.fingerprint).mkdir(parents=True)
            (draft / MANIFEST_NAME).write_bytes(msgspec.json.encode(manifest))
            draft.rename(self.partial)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return True

    def release(self) -> None:
        self.throw_away(self.partial)

    def tidy(self) -> None:
        """Once the result is there."""
        self.release()
        for path in self.path.glob(FAILURE_NAMES):
            path.unlink(missing_ok=True)
        for path in self.path.glob(f"{RUBBISH}*"):
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Name this folder in a failure to write, and not some hidden file in it."""
        try:
            yield
        except (OSError, MrisblError) as error:
            cause = error.__cause__ if str(error).startswith(str(self.partial)) else error
            if not isinstance(cause, OSError):
                raise
            if cause.errno == errno.ENOENT and str(self.partial) in str(cause.filename):
                raise self.lost() from error
            if cause.errno in (errno.EIO, errno.ESTALE):  # these may pass
                raise OSError(cause.errno, os.strerror(cause.errno), self.path) from error
            is_full = cause.errno in NO_ROOM
            fix = "make room, then add --resume" if is_full else "choose another place"
            text = os.strerror(cause.errno).lower() if cause.errno else cause
            raise UsageError(f"{self.path}: cannot write ({text}); {fix}") from error

    def check_own_folders(self, names: Collection[str]) -> list[str]:
        """Refuse to replace a folder, such as dicom/, unless it is as we wrote it.

        Returns the signatures of those among `names` that are there.
        """
        record = self.record()
        known = [path.name.removeprefix(WROTE) for path in self.partial.glob(f"{WROTE}*")]
        known += record.get("folders", ())
        found = signatures(self.path, names)
        for name, signature in found.items():
            is_listed = record.get("format_version") == 1 and name in record["files"]
            if signature not in known and not is_listed:
                raise OccupiedError(
                    f"{self.path / name}: holds files that mrisbl did not write; "
                    "move it away, or choose another output"
                )
        return list(found.values())

    def failure_path(self, shard: tuple[int, int] | None = None) -> Path:
        return self.path / FAILURE_NAMES.replace("*", f".{shard[0]}" if shard else "")

    def note_failure(
        self, error: MrisblError, files: Mapping[str, Path], shard: tuple[int, int] | None = None
    ) -> None:
        """For `mrisbl status`. Files go by their role, as their names can name patients."""
        if isinstance(error, OccupiedError | StoppedError):
            return
        cause = str(error)
        for role, file in sorted(files.items(), key=lambda item: -len(str(item[1]))):
            if file.name:
                for spelling in (f"{file}:", f" {file} ", f" {file.name} "):
                    cause = cause.replace(spelling, spelling.replace(spelling.strip(" :"), role))
        with suppress(OSError):  # the folder itself may be what failed
            self.path.mkdir(parents=True, exist_ok=True)
            self.failure_path(shard).write_text(f"{cause}\n", "utf-8", "replace")

    def throw_away(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(path.rename(_fresh(self.path, RUBBISH)), ignore_errors=True)

    def lost(self) -> OccupiedError:
        return OccupiedError(f"{self.path}: another run took the folder over; let that one finish")


@dataclass(frozen=True)
class Store:
    """The finished units of one run: one .npz file each, written whole or not at all."""

    folder: Folder
    run: Manifest

    @property
    def path(self) -> Path:
        return self.folder.partial / self.run.fingerprint

    def present(self) -> set[Unit]:
        """The units that have a file, which may yet be damaged."""
        names = {path.name for path in self.path.glob("*.npz")}
        return {unit for unit in self.run.units if self._file(unit).name in names}

    def records(self, units: list[Unit]) -> dict[Unit, Record]:
        """Of those among `units` that are stored and sound."""
        return {unit: solved.record for unit in units if (solved := self.load(unit))}

    def save(self, solved: Solved) -> None:
        """Nothing is synced: what a power cut spoils fails its checksum, and is solved again."""
        arrays: dict = {name: getattr(solved.result, name) for name in ARRAYS}
        arrays |= {name: getattr(solved, name) for name in EXTRAS}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        label = [self.run.fingerprint, solved.unit.key, sorted(arrays), solved.record]
        arrays["label"] = np.frombuffer(msgspec.json.encode(label), np.uint8)
        scratch = _fresh(self.path, ".")
        with self.folder.writing():
            try:
                with scratch.open("wb") as file:
                    np.savez(file, **arrays)
                scratch.replace(self._file(solved.unit))
            finally:
                scratch.unlink(missing_ok=True)

    def load(self, unit: Unit) -> Solved | None:
        """None if the file is missing, damaged, or of another unit or run."""
        try:
            content = self._file(unit).read_bytes()
        except FileNotFoundError:
            return None
        try:
            with np.load(io.BytesIO(content)) as file:
                arrays = dict(file)
            *owner, record = msgspec.json.decode(arrays.pop("label").tobytes())
        except MemoryError:
            raise
        except Exception:  # zipfile and NumPy raise all kinds
            return None
        if owner != [self.run.fingerprint, list(unit.key), sorted(arrays)]:
            return None
        images = {name: arrays.pop(name) for name in ARRAYS if name in arrays}
        result = Reconstruction(**images, diagnostics=unit_diagnostics(record))
        return Solved(unit, result, record if "verdict" in record else UNCHECKED | record, **arrays)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield a hidden folder whose files become the result if the block succeeds.

        What others were staging goes: they were killed, or else give way.
        """
        for other in list(self.path.glob(f"{STAGING}*")):
            self.folder.throw_away(other)
        staging = _fresh(self.path, STAGING)
        staging.mkdir()
        try:
            yield staging
            self._publish(staging)
        except Exception as error:
            if not staging.exists():
                raise self.folder.lost() from error
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        self.folder.tidy()

    def _publish(self, staging: Path) -> None:
        """The record marks a finished result, so it is the first to go and the last to come."""
        folder, output = self.folder, self.folder.path
        if (held := folder.manifest()) is None or held.fingerprint != self.run.fingerprint:
            raise folder.lost()
        names = _record_last([path.name for path in staging.iterdir()])
        going, new_folders = set(self.run.replaces), signatures(staging, names)
        if folder.has_result_of(self.run):  # a twin may have just published it; leave no gap
            going -= set(names)
        going |= set(new_folders)
        # While there is no record, these say which folders are ours.
        for signature in (*folder.check_own_folders(going), *new_folders.values()):
            (folder.partial / f"{WROTE}{signature}").touch()
        for name in reversed(_record_last([p.name for p in output.iterdir() if p.name in going])):
            (output / name).rename(staging / f".{name}")
        for name in names:
            (staging / name).replace(output / name)

    def _file(self, unit: Unit) -> Path:
        return self.path / f"{'-'.join(map(str, ('unit', *unit.key)))}.npz"


def signatures(parent: Path, names: Collection[str]) -> dict[str, str]:
    """For those of `names` that are folders with files: the name, their number and their bytes."""
    found = {}
    for name in names:
        files = (parent / name).rglob("[!.]*")  # file managers leave hidden ones about
        if sizes := [file.lstat().st_size for file in files if not file.is_dir()]:
            found[name] = f"{name}-{len(sizes)}-{sum(sizes)}"
    return found


def _fresh(folder: Path, prefix: str) -> Path:
    return folder / f"{prefix}{os.urandom(6).hex()}"


def _record_last(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: (name == RECORD_NAME, name == RESULT_NAME))
