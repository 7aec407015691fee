"""The ways in which a run ends early, and the note of it that `mrisbl status` shows."""

import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mrisbl.errors import MrisblError, UsageError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
FAILURE_NAMES = "recon.failed*.txt"


class StoppedError(MrisblError):
    """The run was cut short from outside, and can be resumed."""

    exit_code = 75


class OccupiedError(UsageError):
    """The output folder belongs to another run."""


class TooLargeError(UsageError):
    """Not even one unit fits into the memory allowed."""


def failure_path(folder: Path, shard: tuple[int, int] | None = None) -> Path:
    return folder / FAILURE_NAMES.replace("*", f".{shard[0]}" if shard else "")


def note_failure(path: Path, error: MrisblError, files: Mapping[str, Path]) -> None:
    """Files go by their role, as their names can name patients."""
    if isinstance(error, OccupiedError | StoppedError):
        return
    cause = str(error)
    for role, file in sorted(files.items(), key=lambda item: -len(str(item[1]))):
        if file.name:
            for spelling in (f"{file}:", f" {file} ", f" {file.name} "):
                cause = cause.replace(spelling, spelling.replace(spelling.strip(" :"), role))
    with suppress(OSError):  # the folder itself may be what failed
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{cause}\n", "utf-8", "replace")
