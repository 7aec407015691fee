"""ISMRMRD raw data in HDF5."""

import shlex
from pathlib import Path

import h5py
import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.containers import hdf5
from mrisbl.formats.limits import MAX_READOUTS, check_backed, check_limit
from mrisbl.formats.scanners import mrd_header, mrd_records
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


def read_readouts(path: Path, group: str | None) -> Readouts:
    with hdf5.open_file(path) as file:
        records = _choose(hdf5.list_datasets(file), group)
        if "xml" not in records.parent:
            raise DataError("its ISMRMRD header 'xml' is missing; convert the scan again")
        check_limit("readouts", len(records), MAX_READOUTS)
        check_backed(records.nbytes, path.stat().st_size)
        heads = mrd_records.read_heads(path, records)
        if ((heads["version"] == 0) & (heads["active_channels"] == 0)).any():
            raise DataError("damaged or truncated: some readouts are blank; copy it again")
        header = mrd_header.read_header(records.parent["xml"])
        fetch, fetch_trajectory = mrd_records.sample_readers(path, records, heads)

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
