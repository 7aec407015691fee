"""Machine code on disk, in place of numba's own cache.

That one fails where no folder is writable, overlooks changes in the modules that a kernel calls,
and numbers its files through an index, which jobs that start together can get wrong. Here a file
is named after all that its code depends on, and appears whole or not at all.
"""

import hashlib
import os
import pickle
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

DIGEST_BYTES = 32


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached. All that the function calls or reads must lie in its own folder."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


class _Cache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.package = Path(function.__code__.co_filename).parent
        self.sources = _digest_of_sources(self.package)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        for folder in _folders(self.package, create=False):
            with suppress(OSError):
                content = (folder / name).read_bytes()
                digest, payload = content[:DIGEST_BYTES], content[DIGEST_BYTES:]
                if digest == hashlib.sha256(payload).digest():
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        name, payload = self._file_name(signature, result.codegen), dumps(result._reduce())
        for folder in _folders(self.package, create=True):
            draft = folder / f"{uuid.uuid4().hex}.tmp"
            with suppress(OSError):
                try:
                    folder.mkdir(parents=True, exist_ok=True)
                    draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                    draft.replace(folder / name)
                    return
                finally:
                    draft.unlink(missing_ok=True)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, np.__version__
        key = repr((self.sources, versions, signature, codegen.magic_tuple()))
        return f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


@cache
def _digest_of_sources(package: Path) -> str:
    sources = (path.read_bytes() for path in sorted(package.glob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()


def _folders(package: Path, create: bool) -> Iterator[Path]:
    """All are read, so that users share what an administrator compiled into the install."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "mrisbl")
        return
    yield package / "__pycache__"
    with suppress(RuntimeError):  # a user without a home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mrisbl")
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"mrisbl-{os.getuid()}")
        if create:
            private.mkdir(0o700, exist_ok=True)
        # Anyone can take that name first, and what is loaded from it runs as code.
        found = private.lstat()
        if (
            stat.S_ISDIR(found.st_mode)
            and found.st_uid == os.getuid()
            and not found.st_mode & 0o077
        ):
            yield private
