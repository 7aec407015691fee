"""The ISMRMRD XML header, which fastMRI files carry too. Patient details are never looked at."""

import re
from xml.etree import ElementTree

import h5py
import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.limits import MAX_TEXT_BYTES, check_limit
from mrisbl.formats.scanners.readouts import Encoding, Triple, unsupported

Element = ElementTree.Element


class _NoEntities(ElementTree.TreeBuilder):
    def doctype(self, *declaration: object) -> None:
        raise DataError("its XML header declares a DOCTYPE or entities; remove that declaration")


def read_header(dataset: h5py.Dataset) -> Element:
    check_limit("header bytes", dataset.nbytes, MAX_TEXT_BYTES)
    stored = np.ravel(dataset[()])
    content = stored.tobytes() if stored.dtype == np.uint8 else bytes(stored[0])
    check_limit("header bytes", len(content), MAX_TEXT_BYTES)
    parser = ElementTree.XMLParser(target=_NoEntities())
    for start in range(0, len(content := content.strip(b"\0 \n")), 256):
        parser.feed(content[start : start + 256])  # in pieces, to stop before any entity expands
    return parser.close()


def find_all(element: Element, path: str) -> list[Element]:
    return element.findall("/".join(f"{{*}}{tag}" for tag in path.split("/")))


def text(element: Element, path: str) -> str:
    return next(((found.text or "").strip() for found in find_all(element, path)), "")


def number(element: Element, path: str, default: float = 0) -> float:
    return float(text(element, path) or default)


def triple(element: Element, path: str) -> Triple:
    z, y, x = (number(element, f"{path}/{axis}") for axis in "zyx")
    return z, y, x


def read_encoding(block: Element) -> Encoding:
    z, y, x = (max(1, int(size)) for size in triple(block, "encodedSpace/matrixSize"))
    encoded, shown = (triple(block, f"{s}Space/fieldOfView_mm") for s in ("encoded", "recon"))
    kz, ky, kx = (m / n if 0 < m < n else 1.0 for m, n in zip(shown, encoded, strict=True))
    return Encoding((z, y, x), encoded, (kz, ky, kx))


def check_supported(header: Element, block: Element) -> None:
    trajectory = text(block, "trajectory").lower()
    names = text(block, "trajectoryDescription/identifier")
    names += " " + text(header, "sequenceParameters/sequence_type")
    if trajectory == "epi" or re.search(r"EPI|\bepi\b|\bep2d", names):
        raise DataError(unsupported("EPI"))
    if any(_parameters(block, "trajectoryDescription", "ramp(up|down)time")):
        raise DataError(unsupported("ramp-sampled"))
    factors = _parameters(header, "userParameters", "(multi_?band|sms|mb)_?factor")
    if max([number(block, "parallelImaging/multiband/multiband_factor"), *factors]) > 1:
        raise DataError(unsupported("simultaneous multi-slice"))


def is_cartesian(block: Element) -> bool:
    return text(block, "trajectory").lower() in ("cartesian", "")


def _parameters(element: Element, path: str, pattern: str) -> list[float]:
    return [
        number(parameter, "value")
        for kind in ("Long", "Double")
        for parameter in find_all(element, f"{path}/userParameter{kind}")
        if re.fullmatch(pattern, text(parameter, "name"), re.IGNORECASE)
    ]
