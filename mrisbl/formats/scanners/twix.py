"""Siemens raw data, in the older (VB) and the newer (VD and later) layout.

twixtools supplies the record layouts and parses the protocol. Only headers are read on opening,
and patient details are never looked at.
"""

import re
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.axes import NON_CARTESIAN
from mrisbl.formats.files import reading
from mrisbl.formats.limits import MAX_READOUTS, MAX_TEXT_BYTES, check_length, check_limit
from mrisbl.formats.scanners.readouts import Encoding, Readouts, table_of, unsupported

try:
    from twixtools import geometry, hdr_def, mdh_def, twixprot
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
Protocol = Mapping[str, Any]

SECTION = re.compile(rb"(\w{4,32})\0(.{4})", re.DOTALL)  # its name and its length
USED_SECTIONS = ("Dicom", "Meas", "MeasYaps")
MAX_SECTIONS, MAX_LIST_ENTRIES, MAX_WORD = 64, 1 << 20, 1 << 14
THREE_DIMENSIONAL = 4
CARTESIAN = 1
NO_REGRIDDING = 1
INTEGRATED_REFERENCE = 2
# Microseconds. No header holds these; they are what the siemens_to_ismrmrd converter assumes.
ADJUSTMENT_NOISE_DWELL = {"AdjCoilSens": 5.0, "AdjQuietCoilSens": 4.0}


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
            _check_supported(protocol)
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
    encoding, mode = _read_encoding(protocol), _calibration_mode(protocol)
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
) -> tuple[Protocol, np.ndarray, np.ndarray, tuple[str, ...]]:
    file.seek(start)
    (header_bytes,) = struct.unpack("<I", file.read(4))
    check_limit("header bytes", header_bytes, MAX_TEXT_BYTES)
    protocol = _parse_protocol(file.read(max(4, header_bytes - 4)))
    offsets, heads = _walk(file, layout, start + header_bytes, end)
    table = _tabulate(heads, protocol, layout.is_new)
    telling = np.flatnonzero(table["noise" if for_noise or not table["image"].any() else "image"])
    if not telling.size:
        return protocol, offsets, table, ()
    row = telling[table["coils"][telling].argmax()]
    coils = layout.read_coils(file, offsets[row], range(table["coils"][row]), table["samples"][row])
    return protocol, offsets, table, _coil_labels(protocol, coils["head"]["ChannelId"])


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


def _tabulate(heads: np.ndarray, protocol: Protocol, is_new: bool) -> np.ndarray:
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
    dwell = _dwell_times(protocol, counter["Eco"])
    noise_dwell = _noise_dwell_times(protocol, heads["SamplesInScan"], is_new)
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


def _parse_protocol(header: bytes) -> Protocol:
    """A count of sections, then each with its name and length."""
    (count,), at, protocol = struct.unpack_from("<I", header), 4, {}
    check_limit("header sections", count, MAX_SECTIONS)
    for _ in range(count):
        if not (section := SECTION.search(header, at, at + 48)):
            break
        at = section.end() + int.from_bytes(section[2], "little")
        if (name := section[1].decode()) in USED_SECTIONS:
            text = header[section.end() : at].decode("latin-1")
            _check_assignments(text.partition("### ASCCONV BEGIN")[2])
            protocol[name] = twixprot.parse_buffer(text)
    return protocol


def _check_assignments(text: str) -> None:
    """twixtools fills each list up to the index that is named, and is slow on long words."""
    lengths: dict[str, int] = {}
    for word in text.split():
        check_limit("characters in one protocol entry", len(word), MAX_WORD)
        for index in re.finditer(r"\[(\d+)\]", word):
            name = word[: index.start()]
            lengths[name] = max(lengths.get(name, 0), int(index[1]))
    check_limit("list entries in its protocol", sum(lengths.values()), MAX_LIST_ENTRIES)


def _check_supported(protocol: Protocol) -> None:
    if _get(protocol, "MeasYaps.sSliceAcceleration.lMultiBandFactor", 1) > 1:
        raise DataError(unsupported("simultaneous multi-slice"))
    if _get(protocol, "MeasYaps.sFastImaging.lEPIFactor", 1) > 1:
        raise DataError(unsupported("EPI"))
    if _get(protocol, "Meas.alRegridMode.0", NO_REGRIDDING) > NO_REGRIDDING:
        raise DataError(unsupported("ramp-sampled"))
    if _get(protocol, "MeasYaps.sKSpace.ucTrajectory", CARTESIAN) != CARTESIAN:
        raise DataError(NON_CARTESIAN)


def _read_encoding(protocol: Protocol) -> Encoding:
    space = protocol["MeasYaps"]["sKSpace"]
    is_volume = space.get("ucDimension") == THREE_DIMENSIONAL
    z = 1 + space.get("dSliceOversamplingForDialog", 0) * is_volume
    y = 1 + space.get("dPhaseOversamplingForDialog", 0)
    x = _get(protocol, "Meas.flReadoutOSFactor", 2.0)
    first = _get(protocol, "MeasYaps.sSliceArray.asSlice.0", {})
    depth, height, width = (first.get(key, 0) for key in ("dThickness", "dPhaseFOV", "dReadoutFOV"))
    partitions = space["lPartitions"] if is_volume else 1
    matrix = (partitions, space["lPhaseEncodingLines"], round(space["lBaseResolution"] * x))
    return Encoding(matrix, (depth * z, height * y, width * x), (1 / z, 1 / y, 1 / x))


def _calibration_mode(protocol: Protocol) -> str:
    is_embedded = _get(protocol, "MeasYaps.sPat.ucRefScanMode", 0) == INTEGRATED_REFERENCE
    return "embedded" if is_embedded else "separate"


def _coil_labels(protocol: Protocol, channels: Iterable[int]) -> tuple[str, ...]:
    """Each channel's number, with the name of its coil element where the protocol has one."""
    elements = {
        element.get("lADCChannelConnected"): _get(element, "sCoilElementID.tElement", "")
        for element in _get(protocol, "MeasYaps.sCoilSelectMeas.aRxCoilSelectData.0.asList", [])
    }
    return tuple(f"{channel} {elements.get(int(channel) + 1, '')}" for channel in channels)


def _dwell_times(protocol: Protocol, echoes: np.ndarray) -> np.ndarray:
    nanoseconds = [time or 0 for time in _get(protocol, "MeasYaps.sRXSPEC.alDwellTime", [0])]
    return np.take(nanoseconds, np.where(echoes < len(nanoseconds), echoes, 0)) / 1000


def _noise_dwell_times(protocol: Protocol, samples: np.ndarray, is_new: bool) -> np.ndarray:
    """Outside the adjustment scans, a noise readout lasts about 7.7 ms whatever its length."""
    name = _get(protocol, "MeasYaps.tProtocolName", "")
    if name in ADJUSTMENT_NOISE_DWELL:
        return np.full(len(samples), ADJUSTMENT_NOISE_DWELL[name])
    if "XA" in str(_get(protocol, "Dicom.SoftwareVersions", "")):
        return np.full(len(samples), 5.0)
    samples = samples.astype(int).clip(1)
    return (76800 // samples) / 10 if is_new else 1e6 / 130 / samples


def _get(tree: Any, path: str, default: Any) -> Any:
    """The protocol leaves out entries that have their default value."""
    try:
        for key in path.split("."):
            tree = tree[int(key) if key.isdigit() else key]
    except (KeyError, IndexError, TypeError):
        return default
    return default if tree == "" else tree
