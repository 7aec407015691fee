"""ISMRMRD raw data in HDF5."""

import shlex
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
HEADER_BLOCK = 1024


def read_readouts(path: Path, group: str | None) -> Readouts:
    with hdf5.open_file(path) as file:
        records = _choose(hdf5.list_datasets(file), group)
        if "xml" not in records.parent:
            raise DataError("its ISMRMRD header 'xml' is missing; convert the scan again")
        name, header = records.name, mrd_header.read_header(records.parent["xml"])
        check_limit("readouts", len(records), MAX_READOUTS)
        check_backed(records.nbytes, path.stat().st_size)
        heads = _read_heads(records)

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
    columns = {
        "image": image & (spaces == main),
        "calibration": useful & (both | flagged(CALIBRATION)) & np.take(same_view, spaces),
        "noise": flagged(NOISE),
        "reversed": flagged(REVERSED),
        "directions": np.stack([heads[f"{axis}_dir"] for axis in ("read", "phase", "slice")], 1),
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
    table = table_of(columns)
    system = "acquisitionSystemInformation"
    labels = mrd_header.find_all(header, f"{system}/coilLabel")
    return Readouts(
        path,
        "ISMRMRD",
        table,
        lambda rows: _fetch(path, name, rows, table[rows[0]]),
        encoding,
        mrd_header.text(block, "parallelImaging/calibrationMode").lower(),
        tuple(mrd_header.text(label, "coilName") for label in labels),
        mrd_header.number(header, f"{system}/relativeReceiverNoiseBandwidth") or None,
        (f"only encoding space {main} is imaged",) * bool((spaces[image] != main).any()),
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


def _read_heads(records: h5py.Dataset) -> np.ndarray:
    heads = np.empty(len(records), records.dtype["head"])
    for start in range(0, len(heads), HEADER_BLOCK):
        heads[start : start + HEADER_BLOCK] = records.fields("head")[start : start + HEADER_BLOCK]
    return heads


def _fetch(path: Path, name: str, rows: np.ndarray, first: np.void) -> np.ndarray:
    with reading(path), hdf5.open_file(path) as file:
        dataset = file[name]
        records = np.zeros(len(rows), [(key, dataset.dtype[key]) for key in ("traj", "data")])
        selection = dataset.id.get_space()
        selection.select_elements(rows[:, None])
        dataset.id.read(h5py.h5s.create_simple(rows.shape), selection, records)
        if set(map(len, records["data"])) != {2 * int(first["coils"]) * int(first["samples"])}:
            raise DataError("damaged: a readout's length differs from what its header declares")
        samples = np.concatenate(records["data"].tolist(), dtype=np.float32).view(np.complex64)
        return samples.reshape(len(rows), first["coils"], first["samples"])
