"""Stacks of stars and spirals, against a direct sum over the voxels."""

from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest

import mrisbl
from mrisbl.errors import DataError, UsageError
from mrisbl.formats.containers.stored import in_memory
from mrisbl.simulate.trajectories import radial
from tests.formats.samples import opened, save_hdf5

STAR = radial(16, 26)
SPIRAL = np.linspace(0, 0.5, 90) * np.exp(2j * np.pi * (np.linspace(0, 3, 90) + np.c_[:6] / 6))
PATHS = {"star": STAR, "spiral": np.stack([SPIRAL.imag, SPIRAL.real], -1)}
AXES, UNITS = "coil,z,shot,sample", "cycles-per-pixel"


def volume(depth):
    """(z, y, x), with an off-centre blob whose phase changes along every axis."""
    z, y, x = np.indices((depth, 14, 16))
    return np.exp(-((z - 1) ** 2 + (y - 5) ** 2 + (x - 10) ** 2) / 6 + 1j * (z + 0.2 * y - 0.1 * x))


def with_kz(path, depth):
    kz = (np.arange(depth) - depth // 2) / depth
    return np.insert(np.broadcast_to(path, (depth, *path.shape[-3:])), 0, kz[:, None, None], -1)


def sample(image, points):
    total = image
    for axis, size in enumerate(image.shape):
        waves = np.exp(
            -2j * np.pi * points[..., axis].reshape(-1, 1) * (np.arange(size) - size // 2)
        )
        total = np.einsum("pn,pn...->p..." if axis else "pn,n...->p...", waves, total)
    return (total.reshape(points.shape[:-1]) / np.sqrt(image.size)).astype("c8")


def stack(data, path, axes=AXES, matrix=(14, 16), **options):
    held = {
        name: in_memory(Path(name), name, values) for name, values in {"k": data, "t": path}.items()
    }
    options |= {"axes": axes, "matrix": matrix, "trajectory_units": UNITS}
    return opened(held["k"], trajectory=held["t"], **options)


@pytest.mark.parametrize("depth", [4, 5])
@pytest.mark.parametrize("name", PATHS)
def test_each_slice_has_the_samples_of_its_own_plane(name, depth):
    image, path = volume(depth), PATHS[name]
    data = np.multiply.outer([1, 2j], sample(image, with_kz(path, depth)))
    for scan in (stack(data, path), stack(data.T, path, "sample,shot,z,coil")):
        assert scan.sizes == {"slice": depth, "coil": 2, "y": 14, "x": 16}
        for z in range(depth):
            expected = 2j * sample(image[z], path)
            np.testing.assert_allclose(scan.read((z,)).kspace[0, 1], expected, atol=1e-5)


def test_recon_puts_the_object_at_its_place_with_its_phase(cli, rng):
    pytest.importorskip("finufft")
    image, affine = volume(4), np.array([[2, 0, 0, 5], [0, 0, 4, 6], [0, 3, 0, 7], [0, 0, 0, 1.0]])
    data = sample(image, with_kz(STAR, 4))[None]
    data += 0.002 * rng.normal(size=(*data.shape, 2)) @ [1, 1j]
    with h5py.File(save_hdf5("k.h5", data, AXES, points=STAR), "r+") as file:
        file["kspace"].attrs.update(trajectory="points", matrix=(14, 16), affine=affine)
        file["points"].attrs["units"] = UNITS
    cli("recon", "k.h5", "--slices", "1-2", "--threads", 1, "-o", "out")
    with h5py.File("out/recon.h5") as result:
        assert np.linalg.norm(result["mean"] - image[1:3]) < 0.05 * np.linalg.norm(image[1:3])
    found = nibabel.load("out/mean.nii.gz")
    voxel = np.unravel_index(found.get_fdata().argmax(), found.shape)
    assert np.allclose(found.affine @ [*voxel, 1], affine @ [10, 5, 1, 1])


@pytest.mark.parametrize("matrix", [(14, 16), (4, 14, 16)])
def test_python_gets_the_whole_volume(matrix):
    pytest.importorskip("finufft")
    data = sample(volume(4), with_kz(STAR, 4))[None]
    options = {"trajectory_units": UNITS, "matrix": matrix, "method": "zero-filled", "threads": 1}
    images = mrisbl.reconstruct(data, axes=AXES, trajectory=STAR, **options)
    assert images.axes == ("z", "y", "x")
    assert np.linalg.norm(images.mean - volume(4)) < 0.2 * np.linalg.norm(volume(4))


@pytest.mark.parametrize("flaw", ["lack shots", "changes with the partition"])
def test_what_no_transform_can_part_is_solved_as_a_volume(flaw):
    path = (
        STAR if flaw == "lack shots" else np.stack([radial(16, 26, turn=n / 4) for n in range(4)])
    )
    data = sample(volume(4), points := with_kz(path, 4))[None]
    data[:, 0] *= flaw != "lack shots"
    with pytest.raises(DataError, match=f"{flaw}; .*--matrix 4,NY,NX"):
        stack(data, path)
    with pytest.raises(UsageError, match="--matrix 4,NY,NX"):
        stack(data, path, matrix=(8, 14, 16))
    for given in (path, points):
        unit = stack(data, given, matrix=(4, 14, 16)).read(())
        np.testing.assert_array_equal(unit.kspace.ravel(), data.ravel())
        np.testing.assert_allclose(unit.trajectory[0], points.reshape(-1, 32, 3))


def test_masks_and_maps_with_as_many_coils_as_partitions(rng):
    data = np.stack([sample(volume(4), with_kz(STAR, 4))] * 4)
    mask, maps = np.arange(26) % 2 == 0, rng.random((4, 4, 14, 16)).astype("c8")
    data[:, :, ~mask] = np.nan
    files = {"mask": in_memory(Path("m"), "m", mask), "maps": in_memory(Path("s"), "s", maps)}
    unit = stack(data, STAR, **files).read((1,))
    assert np.array_equal(unit.taken[0].any(1), mask)
    assert np.array_equal(unit.maps, maps[:, 1])
