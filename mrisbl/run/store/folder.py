"""An output folder that runs can share without locks, as each step is one atomic rename.

recon.partial/run.json says which run holds the folder. Its units and the result in the making lie
in recon.partial/FINGERPRINT, so a run that loses the folder can neither store nor publish.
"""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from mrisbl.errors import MrisblError, UsageError
from mrisbl.formats.files import NO_ROOM
from mrisbl.formats.result import RESULT_NAME
from mrisbl.run.failures import FAILURE_NAMES, OccupiedError
from mrisbl.run.store.manifest import Manifest, read_manifest
from mrisbl.run.store.parts import Parts

RECORD_NAME, PARTIAL_NAME, MANIFEST_NAME = "recon.json", "recon.partial", "run.json"
STAGING, RUBBISH = ".staging-", ".mrisbl-rubbish-"


class Folder:
    """Files in it that are no part of a result stay."""

    def __init__(self, path: Path) -> None:
        if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (never raises)
            raise UsageError(f"{path}: is a file; give a folder for the output")
        self.path, self.partial = path, path / PARTIAL_NAME

    def manifest(self) -> Manifest | None:
        return read_manifest(self.partial / MANIFEST_NAME)

    def parts(self, manifest: Manifest) -> Parts:
        return Parts(self.partial / manifest.fingerprint)

    def record(self) -> dict[str, Any]:
        """Empty unless a result is finished."""
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.path / RECORD_NAME).read_bytes(), type=dict)
        return {}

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
        self._throw_away(self.partial)

    @contextmanager
    def staged(self, manifest: Manifest) -> Iterator[Path]:
        """Yield a hidden folder whose files become the result if the block succeeds.

        What others were staging goes: they were killed, or else give way.
        """
        own = self.parts(manifest).folder
        for other in list(own.glob(f"{STAGING}*")):
            self._throw_away(other)
        staging = _fresh(own, STAGING)
        staging.mkdir()
        try:
            yield staging
            self._publish(staging, manifest)
        except Exception as error:
            if not staging.exists():
                raise self._lost() from error
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        self.tidy()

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
                raise self._lost() from error
            is_full = cause.errno in NO_ROOM
            fix = "make room, then add --resume" if is_full else "choose another place"
            text = os.strerror(cause.errno).lower() if cause.errno else cause
            raise UsageError(f"{self.path}: cannot write ({text}); {fix}") from error

    def _publish(self, staging: Path, manifest: Manifest) -> None:
        """The record marks a finished result, so it is the first to go and the last to come."""
        if (held := self.manifest()) is None or held.fingerprint != manifest.fingerprint:
            raise self._lost()
        names = _record_last([path.name for path in staging.iterdir()])
        going = set(manifest.replaces)
        if self.has_result_of(manifest):  # a twin may have just published it; leave no gap
            going -= set(names)
        going |= {name for name in names if (staging / name).is_dir()}
        for name in reversed(
            _record_last([p.name for p in self.path.iterdir() if p.name in going])
        ):
            (self.path / name).rename(staging / f".{name}")
        for name in names:
            (staging / name).replace(self.path / name)

    def _throw_away(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(path.rename(_fresh(self.path, RUBBISH)), ignore_errors=True)

    def _lost(self) -> OccupiedError:
        return OccupiedError(f"{self.path}: another run took the folder over; let that one finish")


def _fresh(folder: Path, prefix: str) -> Path:
    return folder / f"{prefix}{os.urandom(6).hex()}"


def _record_last(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: (name == RECORD_NAME, name == RESULT_NAME))
