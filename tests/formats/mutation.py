"""A seeded mutator, and for each of our parsers a way to make a spoilt input and read it."""

import functools
import gzip
import io
import re
import struct
from pathlib import Path

import h5py
import nibabel
import numpy as np

from mrisbl.formats.inputs import open_with_preview
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.summary import summarise
from mrisbl.formats.tables import read_table
from mrisbl.run.cohort import read_cohort
from mrisbl.run.config import load_settings
from mrisbl.run.request import Job
from mrisbl.simulate.trajectories import radial
from mrisbl.tools.roi.text import read_names
from tests.formats import samples

KSPACE = samples.to_kspace(samples.phantom(8, 10, 2))
WORDS = [
    *(b"", b"0", b"1", b"-1", b"2", b"0.5", b"8192", b"65536", b"4294967296", b"1e-320", b"1e308"),
    *(b"nan", b"inf", b"9" * 5000, b"[" * 2000, b'"', b",", b";", b"\t", b"\r", b"\n", b"#", b"\0"),
    *(b"\xff\xfe", "²".encode(), "٣".encode(), b"x", b"coil", b"true"),
]
NUMBERS = [
    *(struct.pack("<H", n) for n in (0, 1, 2, 255, 8192, 0x7FFF, 0xFFFF)),
    *(struct.pack("<i", n) for n in (0, -1, 2**31 - 1, -(2**31))),
    *(struct.pack("<f", n) for n in (np.nan, np.inf, 3e38, 1e-42)),
]
VALUES = [
    0,
    -1,
    2.5,
    np.nan,
    1e300,
    "",
    "kspace",
    "x,x",
    [],
    [1],
    [4, 4],
    [9000, 9000],
    [np.inf] * 3,
]
VALUES += [np.zeros((4, 4)), np.full((4, 4), 1e300), np.void(b"\xff"), h5py.Empty("f")]


def pick(rng, items):
    return items[rng.integers(len(items))]


def mutate(content, rng, is_text=False, span=None):
    """One to three changes within `span`, the bytes that matter."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(*(span or (0, len(content) + 1))))
        kind, length = rng.random(), int(rng.integers(1, 24))
        if kind < 0.7 and is_text:
            words = list(re.finditer(pick(rng, [rb"[\d.]+", rb"[\w.]+|\W"]), bytes(content)))
            content[slice(*pick(rng, words).span()) if words else slice(0)] = pick(rng, WORDS)
        elif kind < 0.7:
            number = pick(rng, NUMBERS)
            at -= at % len(number)
            content[at : at + len(number)] = number
        elif kind < 0.9:
            content[at : at + 1] = rng.bytes(1)
        elif kind < 0.94:
            content[at:at] = content[at : at + length]
        else:
            del content[at : at + length if kind < 0.98 else None]
    return bytes(content)


def saved(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def put(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def read_scan(path, **options):
    scan, preview = open_with_preview([path], ReadOptions(**options))
    summarise(scan, preview)
    assert np.isfinite(scan.read((0,) * len(scan.stack_shape)).kspace).all()


def npy_bytes(array):
    return saved(lambda file: np.save(file, array))


def npy(rng):
    content = npy_bytes(KSPACE)
    header = mutate(content[10:128].rstrip(), rng, is_text=True).ljust(118)
    content = content[:8] + struct.pack("<H", len(header)) + header + content[128:]
    read_scan(put("k", content), axes="coil,y,x")


def npz(rng):
    content = saved(lambda file: np.savez(file, kspace=KSPACE[0]))
    read_scan(put("k", mutate(content, rng, span=(len(content) - 90, len(content)))))


def nifti(rng):
    content = mutate(nibabel.Nifti1Image(KSPACE.T, np.eye(4)).to_bytes(), rng, span=(0, 344))
    read_scan(put("k", pick(rng, [bytes, gzip.compress])(content)), axes="x,y,coil")


def bart(rng):
    put("k.hdr", mutate(b"# Dimensions\n10 8 1 2 1\n# Data\nk.cfl\n", rng, is_text=True))
    read_scan(put("k.cfl", KSPACE.tobytes()))


def hdf5_attributes(rng):
    path = samples.save_hdf5(Path("k"), KSPACE, other=np.ones((8, 10)))
    names = ["axes", "affine", "voxel_size", "crop", "counts", "calibration", "noise_covariance"]
    with h5py.File(path, "a") as file:
        file["kspace"].attrs[pick(rng, names)] = pick(rng, [*VALUES, *["other"] * 3])
    read_scan(path)


def spoilt_xml(rng):
    return mutate(samples.mrd_xml((10, 8, 1), (6, 8, 1)).encode(), rng, is_text=True)


def fastmri_header(rng):
    header = np.frombuffer(spoilt_xml(rng), np.uint8)
    read_scan(
        samples.save_hdf5(Path("k"), KSPACE.swapaxes(1, 2)[None], None, ismrmrd_header=header)
    )


def raw_file():
    Path("k").unlink(missing_ok=True)
    place = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
    lines = [samples.readout(KSPACE[:, 0], flags=[19]), *samples.readouts(KSPACE, **place)]
    return samples.save_mrd(Path("k"), lines, samples.mrd_xml((10, 8, 1)))


def ismrmrd_header(rng):
    with h5py.File(path := raw_file(), "a") as file:
        del file["dataset/xml"]
        file["dataset/xml"] = np.frombuffer(spoilt_xml(rng), np.uint8)
    read_scan(path)


def ismrmrd_readouts(rng):
    """One field, in one readout or in all."""
    with h5py.File(path := raw_file(), "a") as file:
        records = file["dataset/data"][()]
        owner = pick(rng, [records["head"], records["head"]["idx"]])
        field = owner[pick(rng, owner.dtype.names)]
        noise = np.frombuffer(pick(rng, NUMBERS) * field.itemsize, field.dtype)[0]
        field[pick(rng, [slice(None), *range(0, 9, 3)])] = noise
        file["dataset/data"][:] = records
    read_scan(path)


@functools.cache
def twix_bytes(is_new):
    lines = [(KSPACE[:, y], {"Lin": 15 + y}, []) for y in range(8)]
    lines.insert(0, (KSPACE[:, 0], {}, ["NOISEADJSCAN"]))
    content = samples.twix_measurement(lines, is_new, **{"sKSpace.lBaseResolution": 5})
    return samples.save_twix(Path("k"), [content], is_new).read_bytes()


def twix_readouts(rng):
    content = twix_bytes(is_new := rng.random() < 0.5)
    start = 10240 * is_new
    span = pick(rng, [(0, 32), (start, start + 64), *[(start + 12008, start + 13000)] * 4])
    read_scan(put("k", mutate(content, rng, span=span)))


def twix_protocol(rng):
    content = twix_bytes(False)
    start, end = content.index(b"sKSpace"), content.index(b"\n### ASCCONV END")
    text = mutate(content[start:end].replace(b" = ", b"="), rng, is_text=True).replace(b"=", b" = ")
    read_scan(put("k", content[:start] + text.ljust(end - start)[: end - start] + content[end:]))


def trajectory(rng):
    content = npy_bytes(radial(8, 3).astype(np.float32))
    options = {"trajectory": put("t", mutate(content, rng, span=(50, len(content))))}
    options |= {"trajectory_units": "cycles-per-pixel", "matrix": (8, 8), "axes": "shot,sample"}
    read_scan(put("k", npy_bytes(np.ones((3, 16), "c8"))), **options)


def line_list(rng):
    mask = put("m", mutate(b"# lines\n0, 2-5\n7\n", rng, is_text=True))
    read_scan(put("k", npy_bytes(KSPACE[0])), mask=mask)


def feature_table(rng):
    content = b'a;b;class\n1,5;"1 200";yes\n-0,25;3;no\n0;4;yes\n'
    assert np.isfinite(read_table(put("t", mutate(content, rng, is_text=True))).features).all()


def region_names(rng):
    read_names(put("n", mutate(b'label,name\n1,liver\n2,"a, b"\n3 fat 0 0 0 0\n', rng, True)))


def settings(rng):
    content = b'preset = "paper"\nseed = 3\ntolerance = 0.01\nindependent = true\n'
    load_settings(put("s", mutate(content, rng, is_text=True)), {})


def cohort(rng):
    content = b"input,output,slices,noise\na.h5,one,1-3,0.5\nb.h5,two,2,\n"
    read_cohort(put("c", mutate(content, rng, is_text=True)), Job([], Path()))


PARSERS = [
    *(npy, npz, nifti, bart, hdf5_attributes, fastmri_header),
    *(ismrmrd_header, ismrmrd_readouts, twix_readouts, twix_protocol, trajectory),
    *(line_list, feature_table, region_names, settings, cohort),
]
