"""Siemens raw data, in the older (VB) and the newer (VD and later) layout.

twixtools supplies the record layouts and parses the protocol. Only headers are read on opening.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.containers.stored import check_length
from mrisbl.formats.files import reading
from mrisbl.formats.limits import MAX_READOUTS, MAX_TEXT_BYTES, check_limit
from mrisbl.formats.scanners import twix_protocol
from mrisbl.formats.scanners.readouts import Readouts, table_of, unsupported

try:
    from twixtools import geometry, hdr_def, mdh_def
except ImportError:
    raise UsageError("Siemens files need an extra: pip install 'mrisbl[siemens]'") from None

AUXILIARY = (
    *("RTFEEDBACK", "HPFEEDBACK", "REFPHASESTABSCAN", "PHASESTABSCAN", "PHASCOR"),
    *("RETRO_DUMMYSCAN", "noname60"),
)
COUNTERS = {
    **{"repetition": "Rep", "frame": "Phs", "slice": "Sli"},
    **{"echo": "Eco", "set": "Set", "average": "Ave"},
}


class _Layout:
    """Each readout is a scan header, then each coil's header and samples."""

    def __init__(self, is_new: bool) -> None:
        self.is_new = is_new
        self.head = np.dtype(mdh_def.Scan_header if is_new else mdh_def.VB17_header)
        self.coil_head = np.dtype(mdh_def.Channel_header) if is_new else self.head
        self.lead = self.head.itemsize if is_new else 0

    def read_coils(self, file: IO[bytes], offset: int, coils: range, samples: int) -> np.ndarray:
        record = np.dtype([("head", self.coil_head), ("data", "<c8", (samples,))])
        file.seek(int(offset) + self.lead + coils.start * record.itemsize)
        return np.frombuffer(file.read(len(coils) * record.itemsize), record)


def read_readouts(path: Path, measurement: str | None) -> Readouts:
    """The last measurement unless one is chosen, with noise from earlier ones if need be."""
    with path.open("rb") as file:
        layout, extents = _list_measurements(file, path.stat().st_size)
        numbers = [str(number) for number in range(len(extents))]
        if (measurement := measurement or numbers[-1]) not in numbers:
            raise UsageError(f"--dataset must be a measurement's number: {', '.join(numbers)}")
        protocol, offsets, table, labels = _read_measurement(
            file, layout, *extents[int(measurement)]
        )
        if table["image"].any():
            twix_protocol.check_supported(protocol)
        for extent in reversed(extents[: int(measurement)]):
            if not table["noise"].any():
                _, more_offsets, more, more_labels = _read_measurement(file, layout, *extent, True)
                if more_labels == labels:
                    offsets = np.concatenate([more_offsets[more["noise"]], offsets])
                    table = np.concatenate([more[more["noise"]], table])

    def fetch(rows: np.ndarray, coils: slice) -> np.ndarray:
        shape = range(table["coils"][rows[0]])[coils], table["samples"][rows[0]]
        with reading(path), path.open("rb") as file:
            return np.stack([layout.read_coils(file, at, *shape)["data"] for at in offsets[rows]])

    notes = (f"measurement {measurement} of those numbered 0 to {numbers[-1]}",) * (
        len(numbers) > 1
    )
    encoding, mode = twix_protocol.read_encoding(protocol), twix_protocol.calibration_mode(protocol)
    return Readouts(path, "Siemens", table, fetch, encoding, mode, labels, None, notes)


def _list_measurements(file: IO[bytes], size: int) -> tuple[_Layout, list[tuple[int, int]]]:
    if file.read(4) != bytes(4):
        return _Layout(is_new=False), [(0, size)]
    file.seek(0)
    raid = np.fromfile(file, hdr_def.MultiRaidFileHeader, 1)[0]
    entries = raid["entry"][: raid["hdr"]["count_"]]
    extents = [(int(e["off_"]), int(e["off_"] + e["len_"]) if e["len_"] else size) for e in entries]
    check_length(size, max(end for _, end in extents))
    return _Layout(is_new=True), extents


def _read_measurement(
    file: IO[bytes], layout: _Layout, start: int, end: int, for_noise: bool = False
) -> tuple[Mapping[str, Any], np.ndarray, np.ndarray, tuple[str, ...]]:
    file.seek(start)
    (header_bytes,) = struct.unpack("<I", file.read(4))
    check_limit("header bytes", header_bytes, MAX_TEXT_BYTES)
    protocol = twix_protocol.parse(file.read(max(4, header_bytes - 4)))
    offsets, heads = _walk(file, layout, start + header_bytes, end)
    table = _tabulate(heads, protocol, layout.is_new)
    telling = np.flatnonzero(table["noise" if for_noise or not table["image"].any() else "image"])
    if not telling.size:
        return protocol, offsets, table, ()
    row = telling[table["coils"][telling].argmax()]
    coils = layout.read_coils(file, offsets[row], range(table["coils"][row]), table["samples"][row])
    return protocol, offsets, table, twix_protocol.coil_labels(protocol, coils["head"]["ChannelId"])


def _bits(*names: str) -> int:
    return sum(1 << mdh_def.mask_dict[name] for name in names)


def _walk(file: IO[bytes], layout: _Layout, at: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The position and the header of each readout."""
    flags_at = (layout.head.fields or {})["EvalInfoMask"][1]
    last, physiology = _bits("ACQEND"), _bits("SYNCDATA")
    offsets: list[int] = []
    heads = bytearray()
    while at + layout.head.itemsize <= end:
        file.seek(at)
        head = file.read(layout.head.itemsize)
        flags, samples, coils = struct.unpack_from("<QHH", head, flags_at)
        if flags & last:
            return np.array(offsets, np.int64), np.frombuffer(heads, layout.head)
        if flags & physiology:
            length = int.from_bytes(head[:4], "little") % 2**25
        else:
            length = layout.lead + coils * (layout.coil_head.itemsize + 8 * samples)
            offsets.append(at)
            heads += head
            check_limit("readouts", len(offsets), MAX_READOUTS)
        if length < layout.head.itemsize:
            break
        at += length
    raise DataError("truncated or damaged: a measurement has no end mark; copy it again")


def _tabulate(heads: np.ndarray, protocol: Mapping[str, Any], is_new: bool) -> np.ndarray:
    def flagged(*names: str) -> np.ndarray:
        return (heads["EvalInfoMask"] & np.uint64(_bits(*names))) != 0

    noise, useful = flagged("NOISEADJSCAN"), ~flagged("NOISEADJSCAN", *AUXILIARY)
    if flagged("SLICE_ACCEL_REFSCAN").any():
        raise DataError(unsupported("simultaneous multi-slice"))
    if not is_new and flagged("RAWDATACORRECTION")[useful].any():
        raise DataError(unsupported("gain-switched (raw data correction)"))
    counter, place = heads["Counter"], heads["SliceData"]
    quaternions, which = np.unique(place["Quaternion"], axis=0, return_inverse=True)
    # The rotation's columns are phase, read and slice; the inverse FFT runs against all three.
    directions = [
        -geometry.quat_to_rotmat(*quaternion).T[[1, 0, 2]]
        if abs(np.linalg.norm(quaternion) - 1) < 1e-4
        else np.zeros((3, 3))
        for quaternion in quaternions.astype(float)
    ]
    dwell = twix_protocol.dwell_times(protocol, counter["Eco"])
    noise_dwell = twix_protocol.noise_dwell_times(protocol, heads["SamplesInScan"], is_new)
    columns = {
        "image": useful & (flagged("PATREFANDIMASCAN") | ~flagged("PATREFSCAN")),
        "calibration": useful & flagged("PATREFSCAN", "PATREFANDIMASCAN"),
        "noise": noise,
        "reversed": flagged("REFLECT"),
        "line": counter["Lin"].astype(int) - heads["CenterLin"],
        "partition": counter["Par"].astype(int) - heads["CenterPar"],
        **{column: counter[name] for column, name in COUNTERS.items()},
        "coils": heads["UsedChannels"],
        "samples": heads["SamplesInScan"],
        "discard_pre": heads["CutOff"]["Pre"],
        "discard_post": heads["CutOff"]["Post"],
        "centre_sample": heads["CenterCol"],
        "dwell": np.where(noise, noise_dwell, dwell),
        "position": np.stack([place["SlicePos"][axis] for axis in ("Sag", "Cor", "Tra")], 1),
        "directions": np.reshape(directions, (-1, 3, 3))[which.ravel()],
    }
    return table_of(columns)
