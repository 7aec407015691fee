"""What the protocol of a Siemens measurement says. Patient details are never looked at."""

import re
import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.axes import NON_CARTESIAN
from mrisbl.formats.limits import check_limit
from mrisbl.formats.scanners.readouts import Encoding, unsupported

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


def parse(header: bytes) -> Protocol:
    """A count of sections, then each with its name and length."""
    from twixtools.twixprot import parse_buffer

    (count,), at, protocol = struct.unpack_from("<I", header), 4, {}
    check_limit("header sections", count, MAX_SECTIONS)
    for _ in range(count):
        if not (section := SECTION.search(header, at, at + 48)):
            break
        at = section.end() + int.from_bytes(section[2], "little")
        if (name := section[1].decode()) in USED_SECTIONS:
            text = header[section.end() : at].decode("latin-1")
            _check_assignments(text.partition("### ASCCONV BEGIN")[2])
            protocol[name] = parse_buffer(text)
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


def check_supported(protocol: Protocol) -> None:
    if _get(protocol, "MeasYaps.sSliceAcceleration.lMultiBandFactor", 1) > 1:
        raise DataError(unsupported("simultaneous multi-slice"))
    if _get(protocol, "MeasYaps.sFastImaging.lEPIFactor", 1) > 1:
        raise DataError(unsupported("EPI"))
    if _get(protocol, "Meas.alRegridMode.0", NO_REGRIDDING) > NO_REGRIDDING:
        raise DataError(unsupported("ramp-sampled"))
    if _get(protocol, "MeasYaps.sKSpace.ucTrajectory", CARTESIAN) != CARTESIAN:
        raise DataError(NON_CARTESIAN)


def read_encoding(protocol: Protocol) -> Encoding:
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


def calibration_mode(protocol: Protocol) -> str:
    is_embedded = _get(protocol, "MeasYaps.sPat.ucRefScanMode", 0) == INTEGRATED_REFERENCE
    return "embedded" if is_embedded else "separate"


def coil_labels(protocol: Protocol, channels: Iterable[int]) -> tuple[str, ...]:
    """Each channel's number, with the name of its coil element where the protocol has one."""
    elements = {
        element.get("lADCChannelConnected"): _get(element, "sCoilElementID.tElement", "")
        for element in _get(protocol, "MeasYaps.sCoilSelectMeas.aRxCoilSelectData.0.asList", [])
    }
    return tuple(f"{channel} {elements.get(int(channel) + 1, '')}" for channel in channels)


def dwell_times(protocol: Protocol, echoes: np.ndarray) -> np.ndarray:
    nanoseconds = [time or 0 for time in _get(protocol, "MeasYaps.sRXSPEC.alDwellTime", [0])]
    return np.take(nanoseconds, np.where(echoes < len(nanoseconds), echoes, 0)) / 1000


def noise_dwell_times(protocol: Protocol, samples: np.ndarray, is_new: bool) -> np.ndarray:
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
