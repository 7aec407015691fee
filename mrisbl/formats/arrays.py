"""Any array from any container: masks, maps, labels and reference images."""

import importlib
import math
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.axes import shape_text
from mrisbl.formats.containers.stored import Origin, Stored
from mrisbl.formats.detect import detect, locate
from mrisbl.formats.files import reading

LISTED = 12


def read_array(path: Path) -> np.ndarray:
    """The whole array, with its axes in the order that the format's own tools show.

    Where the file holds several, a path of the form FILE:NAME picks one.
    """
    return open_array(path).read()


def open_array(
    path: Origin,
    dataset: str | None = None,
    usual_name: str | None = None,
    suits: Callable[[Stored], bool] = lambda stored: True,
) -> Stored:
    if isinstance(path, Stored):
        return path
    path, name = split_name(path)
    arrays = list_arrays(path, detect(path))
    with reading(path):
        return choose(arrays, dataset or name, usual_name, suits, lambda name: [f"{path}:{name}"])


def split_name(path: Path) -> tuple[Path, str | None]:
    """Take FILE:NAME apart, unless a file has that very name."""
    file, _, name = str(path).rpartition(":")
    if file and not locate(path).is_file() and Path(file).is_file():
        return Path(file), name
    return locate(path), None


def list_arrays(path: Path, kind: str) -> dict[str, Stored]:
    container = "hdf5" if kind in ("fastmri", "ismrmrd") else kind
    with reading(path):
        if container == "twix":
            raise DataError("Siemens raw data hold no plain array; use `mrisbl convert` first")
        return importlib.import_module(f"mrisbl.formats.containers.{container}").list_arrays(path)


def choose(
    arrays: Mapping[str, Stored],
    name: str | None,
    usual_name: str | None,
    suits: Callable[[Stored], bool],
    to_paste: Callable[[str], list[str]],
) -> Stored:
    """The array that was named, or has the usual name, or is the only one that suits."""
    if not arrays:
        raise DataError("holds no numeric array")
    if name is not None:
        for spelling in (name, name.strip("/"), name.strip("/").replace("/", ".")):
            if spelling in arrays:
                return arrays[spelling]
        raise UsageError(f"has no dataset '{name}'; it holds {_listing(list(arrays.values()))}")
    if usual_name and usual_name in arrays:
        return arrays[usual_name]
    candidates = [stored for stored in arrays.values() if suits(stored)] or list(arrays.values())
    if len(candidates) > 1:
        initial = (usual_name or "")[:1]  # as an example, kData serves better than coil_sens
        example = max(
            candidates,
            key=lambda s: (s.is_complex * math.prod(s.shape), s.name.lower().startswith(initial)),
        )
        raise UsageError(
            f"holds several arrays: {_listing(candidates)}; choose one, such as "
            + shlex.join(to_paste(example.name))
        )
    return candidates[0]


def _listing(arrays: list[Stored]) -> str:
    entries = [f"{stored.name} {shape_text(stored.shape)}" for stored in arrays[:LISTED]]
    return ", ".join(entries) + (f" and {len(arrays) - LISTED} more" * (len(arrays) > LISTED))
