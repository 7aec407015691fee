"""Read ISMRMRD records in bulk: all the headers without their samples, or chosen samples."""

from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers import hdf5
from mrisbl.formats.containers.hdf5_heaps import check_heaps
from mrisbl.formats.files import reading

BLOCK = 1024


def read_heads(path: Path, records: h5py.Dataset) -> np.ndarray:
    """h5py loads the samples even when asked for headers alone, so plain storage is read raw."""
    head, stored = records.dtype["head"], records.id.get_type()
    is_plain = (
        not records.id.get_create_plist().get_nfilters()
        and not records.file.userblock_size
        and records.file.id.get_create_plist().get_sizes() == (8, 8)
        and (records.chunks or records.id.get_offset())
    )
    if not is_plain:
        heads = np.zeros(len(records), head)
        for start in range(0, len(heads), BLOCK):
            heads[start : start + BLOCK] = records[start : start + BLOCK]["head"]
        return heads
    size = stored.get_size()
    at = [stored.get_member_offset(stored.get_member_index(name)) for name in (b"head", b"data")]
    fields = {"names": ["head", "heap"], "formats": [head, "<u8"], "offsets": [at[0], at[1] + 4]}
    layout = np.dtype({**fields, "itemsize": size})  # type: ignore[call-overload]
    content = bytearray()
    with path.open("rb", buffering=0) as file:
        for position, length in _extents(records, size):
            file.seek(position)
            content += file.read(length)
        table = np.frombuffer(content, layout, len(records))
        check_heaps(file, filter(None, np.unique(table["heap"]).tolist()))
    return table["head"]


def _extents(records: h5py.Dataset, size: int) -> Iterator[tuple[int, int]]:
    """Where the records lie in the file, in order."""
    if not records.chunks:
        yield records.id.get_offset(), size * len(records)
        return
    chunks: list[h5py.h5d.StoreInfo] = []
    records.id.chunk_iter(chunks.append)
    for chunk in sorted(chunks):
        yield chunk.byte_offset, size * min(records.chunks[0], len(records))


def sample_readers(
    path: Path, records: h5py.Dataset, heads: np.ndarray
) -> tuple[Callable[[np.ndarray, slice], np.ndarray], Callable[[np.ndarray], np.ndarray]]:
    """Of the data, (row, coil, sample), and of the trajectory, (row, axis, sample)."""
    name, dtype = records.name, records.dtype
    # The trajectory comes along because h5py leaks variable-length fields that are left out.
    wanted = np.dtype([(key, dtype[key]) for key in ("traj", "data") if key in dtype.names])

    def floats(rows: np.ndarray, field: str, each: int, run: slice = slice(None)) -> np.ndarray:
        length = each * int(heads["number_of_samples"][rows[0]])
        found = np.zeros(len(rows), wanted)
        with reading(path), hdf5.open_file(path) as file:
            dataset = h5py.h5d.open(file.id, name.encode())
            selection = dataset.get_space()
            selection.select_elements(rows[:, None])
            dataset.read(h5py.h5s.create_simple(rows.shape), selection, found)
            if set(map(len, found[field])) != {length}:
                raise DataError("damaged: a readout's length differs from what its header declares")
            return np.concatenate([values[run] for values in found[field]], dtype=np.float32)

    def fetch(rows: np.ndarray, coils: slice) -> np.ndarray:
        n_coils, n_samples = (
            int(heads[n][rows[0]]) for n in ("active_channels", "number_of_samples")
        )
        kept = range(n_coils)[coils]
        run = slice(2 * n_samples * kept.start, 2 * n_samples * kept.stop)
        values = floats(rows, "data", 2 * n_coils, run)
        return values.view(np.complex64).reshape(len(rows), len(kept), n_samples)

    def fetch_trajectory(rows: np.ndarray) -> np.ndarray:
        n_axes = int(heads["trajectory_dimensions"][rows[0]])
        return floats(rows, "traj", n_axes).reshape(len(rows), -1, n_axes).swapaxes(1, 2)

    return fetch, fetch_trajectory
