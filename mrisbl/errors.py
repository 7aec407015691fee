"""Failures that the user can act on. Each message is one line: the cause, then the fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class MrisblError(Exception):
    """A failure with a documented exit code."""

    exit_code = 1


class UsageError(MrisblError, ValueError):
    """Options or settings are wrong, missing or contradictory."""

    exit_code = 2


class DataError(MrisblError, ValueError):
    """The input cannot be reconstructed as it is."""

    exit_code = 3


class SolverError(MrisblError):
    """The numerical method broke down."""

    exit_code = 4


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Name the file or slice in errors from code that sees only arrays."""
    try:
        yield
    except MrisblError as error:
        if str(error).startswith(f"{subject}: "):
            raise
        raise type(error)(f"{subject}: {error}") from error
