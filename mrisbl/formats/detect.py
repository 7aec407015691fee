"""Tell a file's format from its content."""

import codecs
import gzip
import struct
from pathlib import Path

import h5py

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.containers import hdf5
from mrisbl.formats.files import reading

GZIP_MAGIC = b"\x1f\x8b"
NIFTI1_MAGIC = b"n+1\0"
NIFTI2_MAGIC = b"n+2\0"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
START_BYTES = 512
RAW_FORMATS = ("ismrmrd", "twix")


def locate(path: Path) -> Path:
    """The file that a name stands for: BART's tools leave out the suffix."""
    with_suffix = Path(f"{path}.cfl")
    with reading(path):
        return with_suffix if not path.is_file() and with_suffix.is_file() else path


def read_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


def detect(path: Path) -> str:
    """The name of the module that reads `path`."""
    with reading(path):
        if path.exists() and not path.is_file():
            raise UsageError("not a regular file; name the file that holds the data")
        start = read_start(path)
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
    if h5py.is_hdf5(path):
        return _hdf5_flavour(path)
    if start.startswith(GZIP_MAGIC + b"\x08"):
        with gzip.open(path) as file:
            start = file.read(START_BYTES)
    return "nifti" if start[344:348] == NIFTI1_MAGIC or start[4:8] == NIFTI2_MAGIC else None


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
