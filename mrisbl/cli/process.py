"""A command as part of a pipeline or a cluster's job: signals, and the standard streams."""

import errno
import io
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from mrisbl.errors import STOP_SIGNALS, MrisblError, StoppedError, UsageError, scratch_space

STDIN = Path("-")

_scratch_folders: set[str] = set()


class _Outlet(io.FileIO):
    """A standard stream whose reader may leave, as `head` does, without ending the work."""

    is_lost = False

    def write(self, content: Any) -> int:
        try:
            return len(content) if self.is_lost else super().write(content)
        except OSError as error:
            self.is_lost = True
            # Windows reports a closed pipe as EINVAL.
            if self.fileno() == 1 and error.errno not in (errno.EPIPE, errno.EINVAL):
                raise UsageError(
                    f"cannot write to standard output ({error.strerror}); send it elsewhere"
                ) from error
            return len(content)


def guard_streams() -> None:
    """Let no pipe or file behind standard output or error cost a result, or give a traceback."""

    def guarded(stream: TextIO | None, errors: str) -> TextIO:
        if stream and stream.isatty():
            return stream
        raw = _Outlet(stream.fileno(), "w", closefd=False) if stream else io.FileIO(os.devnull, "w")
        encoding = stream.encoding if stream else "utf-8"
        return io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors, line_buffering=True)

    sys.stdout = guarded(sys.stdout, "surrogateescape")  # a path is printed as its own bytes
    sys.stderr = guarded(sys.stderr, "backslashreplace")


@contextmanager
def stoppable(advice: str) -> Iterator[None]:
    """A signal ends the process on the spot. What is stored must survive SIGKILL anyway."""

    def stop(number: int, frame: object) -> None:
        for folder in _scratch_folders:
            shutil.rmtree(folder, ignore_errors=True)
        message = f"mrisbl: stopped by {signal.Signals(number).name}; {advice}\n"
        with suppress(OSError):
            os.write(2, ("\n" * os.isatty(2) + message).encode())
        os._exit(StoppedError.exit_code)

    earlier = {number: signal.signal(number, stop) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def with_stdin(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield `paths` with a temporary file in place of -, as readers jump about."""
    if STDIN not in paths:
        yield list(paths)
        return
    if paths.count(STDIN) > 1 or sys.stdin is None or sys.stdin.isatty():
        raise UsageError("- stands for one file, piped into the command")
    with tempfile.TemporaryDirectory(prefix="mrisbl-") as folder:
        _scratch_folders.add(folder)
        copy = Path(folder) / "standard input"
        with scratch_space("standard input"), copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            yield [copy if path == STDIN else path for path in paths]
        except MrisblError as error:
            raise type(error)(str(error).replace(str(copy), copy.name)) from error
