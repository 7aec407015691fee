"""Small files that declare vast arrays are refused, under caps on memory and CPU time."""

import gzip
import io
import resource
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import nibabel
import numpy as np
import scipy.io

from mrisbl.simulate.trajectories import radial
from tests.formats import samples

VAST = (8000, 8000, 60)
MEMORY_BYTES, CPU_SECONDS = 2 << 30, 20
OPEN_ALL = """
import sys
from pathlib import Path
from mrisbl.errors import DataError
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
for name in sys.argv[1:]:
    try:
        open_scan([Path(name)], ReadOptions(axes="y,x,coil" if "plain" in name else None))
    except DataError as error:
        print(error)
"""


def write_arrays():
    header = io.BytesIO()
    layout = {"descr": "<c8", "fortran_order": False, "shape": VAST}
    np.lib.format.write_array_header_1_0(header, layout)
    Path("plain.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("plain.npz", "w") as archive:
        archive.writestr("k.npy", header.getvalue())
    image = nibabel.Nifti1Image(samples.KSPACE, None).to_bytes()
    Path("plain.nii.gz").write_bytes(
        gzip.compress(image[:42] + struct.pack("<3h", *VAST) + image[48:])
    )
    scipy.io.savemat("plain.mat", {"k": samples.KSPACE})
    sizes = (struct.pack("<3i", *shape) for shape in (samples.KSPACE.shape, VAST))
    Path("plain.mat").write_bytes(Path("plain.mat").read_bytes().replace(*sizes))
    Path("k.cfl").write_bytes(bytes(64))
    Path("k.hdr").write_text("# Dimensions\n8000 8000 60\n")


def write_hdf5():
    layouts = {"y,x,coil": VAST, "y,x": (10**5, 10**5), "frame,slice,y,x": (1024, 1024, 4, 4)}
    for number, (axes, shape) in enumerate(layouts.items()):
        with h5py.File(f"{number}.h5", "w") as file:
            file.create_dataset("kspace", shape, "c8", chunks=True).attrs["axes"] = axes
    points = np.pad(radial(16, 5), [(0, 0), (0, 0), (1, 0)], mode="wrap")
    with h5py.File("shots.h5", "w") as file:
        file.update(kspace=np.ones((5, 32), "c8"), points=points)
        file["kspace"].attrs.update(axes="shot,sample", trajectory="points", matrix=[1600] * 3)
        file["points"].attrs["units"] = "cycles-per-pixel"


def write_raw():
    samples.save_mrd("raw.h5", samples.readouts(), samples.mrd_xml((*VAST[:2], 16)))
    lines = [(samples.KSPACE[:, y], {"Lin": y}, []) for y in range(39)]
    for number, setting in enumerate(("sKSpace.lPhaseEncodingLines", "sList[4000000000].lValue")):
        measurement = samples.twix_measurement(lines, True, **{setting: 10**9})
        samples.save_twix(Path(f"{number}.dat"), [measurement])


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def test_a_small_file_cannot_declare_a_vast_array(cli, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    write_arrays(), write_hdf5(), write_raw()
    names = sorted(path.name for path in Path().iterdir())
    command = [sys.executable, "-c", OPEN_ALL, *names]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == names
    assert "memory" not in done.stdout
