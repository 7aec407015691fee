"""One-line failures when reading, and writes that happen whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrisbl.errors import DataError, MrisblError, UsageError, concerning


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in any failure. Parsers raise all kinds of exception on damaged files."""
    with concerning(path):
        try:
            yield
        except MrisblError:
            raise
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise UsageError(f"{_cause(error)}; check the path") from error
        except MemoryError as error:
            raise DataError("its data do not fit in memory") from error
        except Exception as error:
            raise DataError(f"damaged or truncated ({_cause(error)}); copy it again") from error


@contextmanager
def atomic_write(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place if the block succeeds."""
    refuse_existing(path, overwrite)
    with scratch_beside(path) as partial:
        yield partial
        refuse_existing(path, overwrite)
        partial.replace(path)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, and remove what is left there."""
    scratch = path.with_name(f".{os.urandom(4).hex()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{path}: cannot write ({_cause(error)}); choose another place") from error


def refuse_existing(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{path}: already exists; add --overwrite to replace it")


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return " ".join(str(error).split())[:160] or type(error).__name__
