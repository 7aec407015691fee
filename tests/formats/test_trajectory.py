import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from mrisbl.formats.containers import cfl
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.simulate.trajectories import radial
from tests.formats.samples import mrd_xml, readout, save_mrd

MATRIX, POINTS = (12, 16), radial(16, 5)
DATA = np.random.default_rng(0).standard_normal((3, 5, 32, 2), np.float32).view("c8")[..., 0]
SCALES = {"cycles-per-pixel": 1, "cycles-per-fov": MATRIX, "radians": 2 * np.pi}
GIVEN = ("k.npy", "--axes", "coil,shot,sample", "--trajectory", "t.npy", "--matrix", "12,16")


def opened(*paths, **options):
    defaults = {"matrix": MATRIX, "trajectory_units": "cycles-per-pixel"}
    return open_scan(list(map(Path, paths)), ReadOptions(**defaults | options))


def assert_read(unit, data=DATA, points=POINTS):
    np.testing.assert_array_equal(unit.kspace[0], data)
    np.testing.assert_allclose(unit.trajectory[0], points, atol=1e-6)


@pytest.fixture(autouse=True)
def files(cli):
    np.save("k.npy", DATA)
    np.save("t.npy", POINTS)


@pytest.mark.parametrize("stored", SCALES)
@pytest.mark.parametrize("stated", SCALES)
def test_one_path_in_each_unit_is_read_alike_or_refused(cli, stored, stated):
    np.save("t.npy", POINTS * SCALES[stored])
    if stored != stated:
        np.save("t.npy", POINTS * (64 if stored == "cycles-per-fov" else SCALES[stored]))
        wrong = ("--matrix", "64,64", "--trajectory-units", stated)
        assert "correct --trajectory-units" in cli("info", *GIVEN, *wrong, exit_code=3).stderr
    else:
        options = {"axes": "coil,shot,sample", "trajectory": Path("t.npy")}
        assert_read(opened("k.npy", **options, trajectory_units=stated).read(()))


def test_what_is_not_stated_is_asked_for(cli):
    units = ("--trajectory-units", "cycles-per-pixel")
    assert "--trajectory-units" in cli("info", *GIVEN, exit_code=2).stderr
    assert "--matrix" in cli("info", *GIVEN[:5], *units, exit_code=2).stderr
    assert "their --trajectory" in cli("info", *GIVEN[:3], exit_code=2).stderr
    assert "Cartesian" in cli("info", *GIVEN, "--axes", "coil,y,x", exit_code=2).stderr
    assert "2-D" in cli("info", *GIVEN, *units, "--matrix", "8,8,8", exit_code=2).stderr


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (POINTS.swapaxes(0, 1), "does not fit"),
        (POINTS / 2 + 0.25, "never negative"),
        (POINTS * np.nan, "NaN"),
    ],
)
def test_bad_trajectories_are_refused(cli, points, cause):
    np.save("t.npy", points)
    units = ("--trajectory-units", "cycles-per-pixel")
    assert cause in cli("info", *GIVEN, *units, exit_code=3).stderr


def test_samples_just_past_the_edge_are_left_out_and_not_wrapped():
    np.save("t.npy", POINTS * 1.04)
    scan = opened("k.npy", axes="coil,shot,sample", trajectory=Path("t.npy"))
    assert_read(scan.read(()), DATA * (abs(POINTS * 1.04) < 0.5).all(-1), POINTS * 1.04)
    assert "past the edge" in scan.notes[-1]


def test_complex_trajectory_is_laid_out_like_the_data():
    scipy.io.savemat("s.mat", {"raw": DATA.T, "k": (POINTS @ [1j, 1]).T})
    options = {"axes": "sample,shot,coil", "dataset": "raw", "trajectory": Path("s.mat:k")}
    assert_read(opened("s.mat", **options).read(()))


def test_bart_files():
    points = np.pad((POINTS * MATRIX)[..., ::-1], [(0, 0), (0, 0), (0, 1)])
    for name, values in (("k", DATA[..., None]), ("t", points[None])):
        sizes = dict(zip(("coil", "z", "y", "x"), values.shape, strict=True))
        with cfl.create(Path(f"{name}.cfl"), sizes, False) as (file, _):
            values.astype("c8").tofile(file)
    scan = opened("k.cfl", trajectory=Path("t.cfl"), trajectory_units="cycles-per-fov")
    assert_read(scan.read(()))


def test_each_frame_has_its_path_and_convert_keeps_all(cli):
    paths = np.stack([POINTS, radial(16, 5, turn=0.5)])
    np.save("k.npy", [DATA, 2 * DATA])
    np.save("t.npy", paths * 2 * np.pi)
    np.save("m.npy", np.arange(5) != 1)
    given = (*GIVEN, "--axes", "frame,coil,shot,sample", "--trajectory-units", "radians")
    assert ".h5" in cli("convert", *given, "-o", "k.cfl", exit_code=2).stderr
    cli("convert", *given, "--mask", "m.npy", "-o", "k.h5")
    joint = open_scan([Path("k.h5")] * 2, ReadOptions())
    assert joint.sizes == {"frame": 2, "contrast": 2, "coil": 3, "y": 12, "x": 16}
    assert_read(joint.read((1,)), 2 * DATA * np.load("m.npy")[:, None], paths[1])
    summary = json.loads(cli("info", "k.h5", "--json").stdout)
    assert summary["axes"] == {"frame": 2, "coil": 3, "shot": 5, "sample": 32}
    with h5py.File("k.h5") as file:
        assert file["trajectory"].attrs["units"] == "cycles-per-pixel"


def spoke(shot, columns, **fields):
    acquisition = readout(DATA[:, shot], **fields)
    acquisition.resize(32, 3, columns.shape[-1])
    acquisition.data[:], acquisition.traj[:] = DATA[:, shot], columns
    return acquisition


def test_ismrmrd_with_density_weights_and_discarded_samples(cli):
    columns = np.pad(POINTS[..., ::-1], [(0, 0), (0, 0), (0, 1)], constant_values=7)
    spokes = [spoke(n, columns[n], discard_pre=2) for n in range(5)]
    save_mrd("r.h5", spokes, mrd_xml((16, 12, 1), trajectory="radial"))
    assert "--trajectory-units" in cli("info", "r.h5", exit_code=2).stderr
    scan, kept = opened("r.h5", matrix=None), np.arange(32) >= 2
    assert (scan.grid, scan.geometry.voxel_size) == (MATRIX, (2, 3, 4))
    assert_read(scan.read(()), DATA * kept, POINTS * kept[:, None])


def test_ismrmrd_stack_takes_z_from_the_partition():
    columns = 2 * np.pi * POINTS[..., ::-1]
    spokes = [spoke(n, columns[n], kspace_encode_step_2=n) for n in range(5)]
    save_mrd("r.h5", spokes, mrd_xml((16, 12, 5), trajectory="radial"))
    unit = opened("r.h5", matrix=None, trajectory_units="radians").read(())
    assert_read(unit, points=np.insert(POINTS, 0, np.linspace(-0.4, 0.4, 5)[:, None], axis=-1))
