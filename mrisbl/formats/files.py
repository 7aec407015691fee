"""One-line failures when reading, and writes that happen whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from mrisbl.errors import WRONG_PATH, DataError, MrisblError, UsageError, concerning
from mrisbl.formats.limits import MAX_TEXT_BYTES, check_limit

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
BAD_OFFSET = (errno.EINVAL, errno.EOVERFLOW)  # what a damaged header makes of a seek


class ReadError(OSError):
    """The disk or the network failed. That says nothing of the data, and may pass."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in any failure. Parsers raise all kinds of exception on damaged files.

    A fault of the machine stays an OSError or a MemoryError, and never becomes a DataError.
    """
    with concerning(path):
        try:
            yield
        except (MrisblError, ReadError, MemoryError):
            raise
        except ImportError as error:
            raise UsageError(f"its reader cannot load ({_cause(error)}); reinstall") from error
        except Exception as error:
            # Some libraries, such as zipfile, raise an error of their own from the system's.
            number = getattr(error, "errno", None) or getattr(error.__context__, "errno", None)
            if number in WRONG_PATH:
                raise UsageError(f"{os.strerror(number).lower()}; check the path") from error
            if number in NO_ROOM:
                raise UsageError("no room to unpack it; set TMPDIR to a larger disk") from error
            if number and number not in BAD_OFFSET:
                raise ReadError(number, os.strerror(number), str(path)) from error
            raise DataError(f"damaged or truncated ({_cause(error)}); copy it again") from error


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, errors: str = "strict") -> str:
    """UTF-8, or what a byte-order mark says. Only numbers are safe with `errors="replace"`."""
    with reading(path), path.open("rb") as file:
        content = file.read(limit + 1)  # a pipe has no size
        check_limit("bytes of text", max(len(content), path.stat().st_size), limit)
        try:
            return webencodings.decode(content, "utf-8", errors)[0].rstrip("\x1a")
        except UnicodeDecodeError as error:
            raise DataError("is not UTF-8 text; save it as UTF-8") from error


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
    except ReadError:
        raise
    except OSError as error:
        raise UsageError(f"{path}: cannot write ({_cause(error)}); choose another place") from error


def check_writable(path: Path, overwrite: bool) -> None:
    """So that a place that cannot be had fails before the work, and before other outputs."""
    refuse_existing(path, overwrite)
    with scratch_beside(path) as trial:
        trial.touch()


def refuse_existing(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{path}: already exists; add --overwrite to replace it")


def _cause(error: Exception) -> str:
    if isinstance(error, FileExistsError):  # from making a folder
        return "a part of its path is a file"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return " ".join(str(error).split())[:160] or type(error).__name__
