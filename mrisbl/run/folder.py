"""An output folder whose files appear together, or not at all."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mrisbl.errors import UsageError
from mrisbl.formats.files import refuse_existing
from mrisbl.formats.result import RESULT_NAME

RECORD_NAME = "recon.json"


@contextmanager
def staged_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder whose contents move into `folder` if the block succeeds.

    Files in `folder` that are no part of a result stay.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file; give -o a folder")
    for name in (RESULT_NAME, RECORD_NAME):
        refuse_existing(folder / name, overwrite)
    staging = (folder if folder.exists() else folder.parent) / f".mrisbl-{os.urandom(4).hex()}"
    try:
        staging.mkdir(parents=True)
        yield staging
        if folder.exists():
            _move_in(staging, folder, overwrite)
        else:
            staging.rename(folder)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else error
        raise UsageError(f"{folder}: cannot write ({cause}); choose another place") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _move_in(staging: Path, folder: Path, overwrite: bool) -> None:
    """The record marks a finished result, so it is the first to go and the last to come."""
    names = sorted((path.name for path in staging.iterdir()), key=lambda name: name == RECORD_NAME)
    for name in names:
        refuse_existing(folder / name, overwrite)
    earlier = set(names) | _earlier_files(folder)
    for path in sorted(folder.iterdir(), key=lambda path: path.name != RECORD_NAME):
        if path.name in earlier:
            path.rename(staging / f".{path.name}")
    for name in names:
        (staging / name).rename(folder / name)


def _earlier_files(folder: Path) -> set[str]:
    """An old error map must not stay beside a new mean that has none."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return set(json.loads((folder / RECORD_NAME).read_bytes())["files"])
    return set()
