"""NumPy's .npz archives."""

import functools
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mrisbl.formats.containers import npy
from mrisbl.formats.containers.stored import Stored, check_length, is_numeric, mapped, unpacked
from mrisbl.formats.limits import check_backed


def list_arrays(path: Path) -> dict[str, Stored]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            check_backed(member.file_size, path.stat().st_size)
            with archive.open(member) as file:
                layout = npy.read_layout(file)
            _, shape, dtype, _ = layout
            if is_numeric(dtype):
                check_length(member.file_size, npy.length(layout))
                locate = unpacked(functools.partial(_open, path, member), npy.length(layout))
                name = member.filename.removesuffix(".npy")
                arrays[name] = Stored(path, name, shape, dtype, mapped(locate, *layout))
    return arrays


@contextmanager
def _open(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        yield file
