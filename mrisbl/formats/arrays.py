"""Tell a file's format from its content, and open any array in it."""

import codecs
import math
import shlex
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.axes import shape_text
from mrisbl.formats.containers import cfl, hdf5, matlab, nifti, npy, text
from mrisbl.formats.containers.stored import Origin, Stored
from mrisbl.formats.files import reading

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
START_BYTES = 512
RAW_FORMATS = ("ismrmrd", "twix")
LISTED = 12  # arrays in one message


class Container(NamedTuple):
    name: str  # as `info` shows it
    list_arrays: Callable[[Path], dict[str, Stored]]


CONTAINERS = {
    "hdf5": Container("HDF5", hdf5.list_arrays),
    "fastmri": Container("HDF5", hdf5.list_arrays),
    "ismrmrd": Container("HDF5", hdf5.list_arrays),
    "matlab5": Container("MATLAB 5", matlab.list_version5),
    "matlab73": Container("MATLAB 7.3", matlab.list_version73),
    "npy": Container("NumPy", npy.list_arrays),
    "npz": Container("NumPy archive", npy.list_archive),
    "cfl": Container("BART", cfl.list_arrays),
    "nifti": Container("NIfTI", nifti.list_arrays),
    "text": Container("text", text.list_arrays),
}


def locate(path: Path) -> Path:
    """The file that a name stands for: BART's tools leave out the suffix."""
    with_suffix = Path(f"{path}.cfl")
    with reading(path):
        return with_suffix if not path.is_file() and with_suffix.is_file() else path


def detect(path: Path) -> str:
    """A key of CONTAINERS, or "twix"."""
    with reading(path):
        if path.exists() and not path.is_file():
            raise UsageError("not a regular file; name the file that holds the data")
        with path.open("rb") as file:
            start = file.read(START_BYTES)
        if not start:
            raise DataError("the file is empty; copy it again")
        if kind := _by_signature(path, start):
            return kind
        if path.suffix in (".cfl", ".hdr"):  # raw samples have no signature
            return "cfl"
        if _is_twix(start):
            return "twix"
        if start.startswith(UTF16_MARKS) or b"\0" not in start:
            return "text"
        raise DataError(
            "damaged, or in none of the known formats (HDF5, fastMRI, ISMRMRD, Siemens, BART, "
            "MATLAB, NumPy, NIfTI)"
        )


def _by_signature(path: Path, start: bytes) -> str | None:
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if start.startswith(b"PK\x03\x04"):
        return "npz"
    if start[124:128] in (b"\0\x01IM", b"\x01\0MI"):
        return "matlab5"
    if start[124:128] in (b"\0\x02IM", b"\x02\0MI"):
        return "matlab73"
    if start.startswith(b"\x89HDF") or h5py.is_hdf5(path):  # the signature may come later
        return _hdf5_flavour(path)
    return "nifti" if nifti.is_nifti(path) else None


def _hdf5_flavour(path: Path) -> str:
    with hdf5.open_file(path) as file:
        datasets = hdf5.list_datasets(file)
        if "kspace" in datasets and "axes" in datasets["kspace"].attrs:
            return "hdf5"
        if "kspace" in datasets and ("ismrmrd_header" in datasets or "acquisition" in file.attrs):
            return "fastmri"
        has_readouts = any("head" in (item.dtype.names or ()) for item in datasets.values())
        return "ismrmrd" if has_readouts else "hdf5"


def _is_twix(start: bytes) -> bool:
    """The newer layout starts with a count of measurements, the older with its header."""
    first, second = struct.unpack_from("<II", start.ljust(8, b"\xff"))
    return (first == 0 and 1 <= second <= 64) or start[8:15] == b"Config\0"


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
    with reading(path):
        if kind == "twix":
            raise DataError("Siemens raw data hold no plain array; use `mrisbl convert` first")
        return CONTAINERS[kind].list_arrays(path)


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
