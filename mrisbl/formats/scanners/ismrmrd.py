"""ISMRMRD raw data in HDF5. Headers are read in bulk, and samples when they are needed."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.containers import hdf5
from mrisbl.formats.files import reading
from mrisbl.formats.limits import MAX_READOUTS, check_backed, check_limit
from mrisbl.formats.scanners import mrd_header
from mrisbl.formats.scanners.readouts import Readouts, table_of, unsupported

NOISE, CALIBRATION, CALIBRATION_AND_IMAGING, REVERSED = 19, 20, 21, 22
# Navigators, phase correction, feedback, dummies, surface-coil scans and phase stabilisation.
AUXILIARY = (23, 24, 26, 27, 28, 29, 30, 31)
COUNTERS = {"repetition": "repetition", "frame": "phase", "echo": "contrast"}
COUNTERS |= {name: name for name in ("slice", "set", "average")}
FIELDS = {
    **{"coils": "active_channels", "samples": "number_of_samples", "dwell": "sample_time_us"},
    **{"centre_sample": "center_sample", "position": "position"},
    **{"discard_pre": "discard_pre", "discard_post": "discard_post"},
}
BLOCK = 1024


def read_readouts(path: Path, group: str | None) -> Readouts:
    with hdf5.open_file(path) as file:
        records = _choose(hdf5.list_datasets(file), group)
        if "xml" not in records.parent:
            raise DataError("its ISMRMRD header 'xml' is missing; convert the scan again")
        check_limit("readouts", len(records), MAX_READOUTS)
        check_backed(records.nbytes, path.stat().st_size)
        heads = _read_heads(path, records)
        if ((heads["version"] == 0) & (heads["active_channels"] == 0)).any():
            raise DataError("damaged or truncated: some readouts are blank; copy it again")
        header = mrd_header.read_header(records.parent["xml"])
        fetch, fetch_trajectory = _sample_readers(path, records, heads)

    def flagged(*flags: int) -> np.ndarray:
        return (heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags))) != 0

    useful, both = ~flagged(NOISE, *AUXILIARY), flagged(CALIBRATION_AND_IMAGING)
    image = useful & (both | ~flagged(CALIBRATION))
    spaces, blocks = heads["encoding_space_ref"], mrd_header.find_all(header, "encoding")
    main = int(spaces[image].min()) if image.any() else 0
    if spaces[useful].max(initial=0) >= len(blocks):
        raise DataError("its XML header lacks an encoding that its readouts refer to")
    block, encoding = blocks[main], mrd_header.read_encoding(blocks[main])
    if image.any():
        mrd_header.check_supported(header, block)
    if (heads["trajectory_dimensions"][image] == 1).any():
        raise DataError(unsupported("ramp-sampled"))
    others = [mrd_header.read_encoding(other) for other in blocks]
    same_view = [np.allclose(e.field_of_view[1:], encoding.field_of_view[1:]) for e in others]
    spaces = spaces.clip(max=len(blocks) - 1)
    system = "acquisitionSystemInformation"
    directions = np.stack([heads[f"{axis}_dir"] for axis in ("read", "phase", "slice")], 1)
    # Siemens samples have the opposite Fourier sign, and converters pass them on unchanged.
    is_mirrored = "siemens" in mrd_header.text(header, f"{system}/systemVendor").lower()
    columns = {
        "image": image & (spaces == main),
        "calibration": useful & (both | flagged(CALIBRATION)) & np.take(same_view, spaces),
        "noise": flagged(NOISE),
        "reversed": flagged(REVERSED),
        "directions": -directions if is_mirrored else directions,
        **{column: heads[field] for column, field in FIELDS.items()},
        **{column: heads["idx"][counter] for column, counter in COUNTERS.items()},
    }
    for column, step in (("line", 1), ("partition", 2)):
        limit = f"encodingLimits/kspace_encoding_step_{step}/center"
        centres = [
            int(mrd_header.number(each, limit, other.matrix[2 - step] // 2))
            for each, other in zip(blocks, others, strict=True)
        ]
        counter = heads["idx"][f"kspace_encode_step_{step}"].astype(int)
        columns[column] = counter - np.take(centres, spaces)
    labels = mrd_header.find_all(header, f"{system}/coilLabel")
    return Readouts(
        path,
        "ISMRMRD",
        table_of(columns),
        fetch,
        encoding,
        mrd_header.text(block, "parallelImaging/calibrationMode").lower(),
        tuple(mrd_header.text(label, "coilName") for label in labels),
        mrd_header.number(header, f"{system}/relativeReceiverNoiseBandwidth") or None,
        (f"only encoding space {main} is imaged",) * bool((spaces[image] != main).any())
        + ("Siemens sign: the image runs against the header's directions",) * is_mirrored,
        mrd_header.is_cartesian(block),
        fetch_trajectory if heads["trajectory_dimensions"][image].all() else None,
    )


def _choose(datasets: dict[str, h5py.Dataset], group: str | None) -> h5py.Dataset:
    scans = {
        name.rpartition("/")[0]: dataset
        for name, dataset in datasets.items()
        if {"head", "data"} <= set(dataset.dtype.names or ())
        and "center_sample" in (dataset.dtype["head"].names or ())
    }
    if not scans:
        raise DataError("holds no ISMRMRD readouts")
    if group is None and len(scans) == 1:
        return next(iter(scans.values()))
    if group is None or (group := group.strip("/").removesuffix("/data")) not in scans:
        raise UsageError(
            f"holds the scans {', '.join(scans)}; choose one, such as "
            f"--dataset {shlex.quote(list(scans)[-1])}"
        )
    return scans[group]


def _read_heads(path: Path, records: h5py.Dataset) -> np.ndarray:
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
    offset = stored.get_member_offset(stored.get_member_index(b"head"))
    content = bytearray()
    with path.open("rb", buffering=0) as file:
        for position, length in _extents(records, size):
            file.seek(position)
            content += file.read(length)
    return np.ndarray(len(records), head, content, offset, (size,))


def _extents(records: h5py.Dataset, size: int) -> Iterator[tuple[int, int]]:
    """Where the records lie in the file, in order."""
    if not records.chunks:
        yield records.id.get_offset(), size * len(records)
        return
    chunks: list[h5py.h5d.StoreInfo] = []
    records.id.chunk_iter(chunks.append)
    for chunk in sorted(chunks):
        yield chunk.byte_offset, size * min(records.chunks[0], len(records))


def _sample_readers(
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
