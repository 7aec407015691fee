"""Failures that the user can act on. Each message is one line: the cause, then the fix."""

import errno
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

# Those that stop a run, of the ones that this system has. SLURM can warn with SIGUSR1.
STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, n)]
WRONG_PATH = (
    *(errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP),
    *(errno.EACCES, errno.EPERM),
)


class MrisblError(Exception):
    """A failure with a documented exit code."""

    exit_code = 1


class UsageError(MrisblError, ValueError):
    """Options or settings are wrong, missing or contradictory."""

    exit_code = 2


class OccupiedError(UsageError):
    """The output folder holds something that is not this run's to replace."""


class TooLargeError(UsageError):
    """The work does not fit into the memory allowed."""


class DataError(MrisblError, ValueError):
    """The input cannot be reconstructed as it is."""

    exit_code = 3


class SolverError(MrisblError):
    """The numerical method broke down."""

    exit_code = 4


class VerdictError(MrisblError):
    """The result was written, but some unit failed its checks."""

    exit_code = 5


class StoppedError(MrisblError):
    """The run was cut short from outside, and can be resumed."""

    exit_code = 75


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Name the file or slice in errors from code that sees only arrays."""
    try:
        yield
    except MrisblError as error:
        if not subject or str(error).startswith(f"{subject}: "):
            raise
        raise type(error)(f"{subject}: {error}") from error


@contextmanager
def scratch_space(content: str) -> Iterator[None]:
    """Explain a failure to write `content` to a temporary file."""
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot keep {content} in {tempfile.gettempdir()} ({error.strerror or error}); "
            "set TMPDIR to a place with more room"
        ) from error


@contextmanager
def machine_faults(advice: str) -> Iterator[None]:
    """Explain a lack of memory, or a disk or network that fails. Neither means bad data."""
    try:
        yield
    except MemoryError as error:
        raise TooLargeError(
            f"ran out of memory; allow more or lower --threads, then {advice}"
        ) from error
    except OSError as error:
        cause = f"{error.filename}: " * bool(error.filename) + (error.strerror or str(error))
        if error.errno in WRONG_PATH:
            raise UsageError(f"{cause}; check the path") from error
        raise StoppedError(f"{cause}; check the disk or the network, then {advice}") from error
