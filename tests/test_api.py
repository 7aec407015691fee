import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrisbl
from mrisbl.formats.result import open_result
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.masks import make_mask
from mrisbl.simulate.phantom import phantom

GRID, AXES = (40, 48), "slice,contrast,coil,y,x"


@pytest.fixture
def data(rng):
    maps = coil_maps(4, GRID)
    kspace = np.stack([acquire(phantom(GRID, 3, h), maps, 0.01, rng) for h in (0, 0.2)])
    return kspace, make_mask("lines", GRID, 2, calibration=12, rng=rng), maps


def test_equals_the_command_and_leaves_its_arguments_alone(cli, data):
    before = [array.copy() for array in data]
    for name, array in zip(("k", "mask", "maps"), data, strict=True):
        np.save(name, array)
    options = ["--mask", "mask.npy", "--maps", "maps.npy", "--noise", 0.01, "--seed", 3]
    cli("recon", "k.npy", "--axes", AXES, *options)
    images = mrisbl.reconstruct(*data[:2], axes=AXES, maps=data[2], noise=0.01, seed=np.int64(3))
    for name in ("mean", "variance", "magnitude_std", "phase_std"):
        np.testing.assert_array_equal(
            getattr(images, name), open_result(Path("k_recon")).read(name)
        )
    assert images.diagnostics["noise_source"] == "given" and images.draws is None
    assert all(map(np.array_equal, data, before))


def test_images_have_the_callers_axes(data):
    kspace, quick = data[0], {"method": "zero-filled"}
    usual = mrisbl.reconstruct(kspace, axes=AXES, **quick).mean
    turned = mrisbl.reconstruct(kspace.T[None], axes=AXES.split(",")[::-1], **quick)
    assert turned.axes == (None, "x", "y", "contrast", "slice") and turned.variance is None
    np.testing.assert_array_equal(turned.mean, usual.T[None])
    across = mrisbl.reconstruct(kspace[..., None], axes="slice,contrast,coil,z,y,x", **quick)
    np.testing.assert_array_equal(across.mean, usual[..., None])
    assert mrisbl.reconstruct(kspace[0, 0, 0], draws=2).draws.shape == (2, *GRID)


@pytest.mark.parametrize("noise", [[0.01] * 3, 1e-4 * np.eye(4)])
def test_noise_for_each_contrast_or_among_the_coils(data, noise):
    images = mrisbl.reconstruct(data[0], axes=AXES, noise=noise, method="sense")
    assert images.diagnostics["noise_std"] == pytest.approx([0.01] * 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda k: {"axes": None}, "kspace: .*not labelled"),
        (lambda k: {"kspace": k.real}, "real-valued"),
        (lambda k: {"kspace": k * np.nan}, "NaN"),
        (lambda k: {"kspace": "scan.h5"}, "array of numbers"),
        (lambda k: {"kspace": np.fft.ifftshift(k, (3, 4))}, "corner"),
        (lambda k: {"mask": np.ones((5, 7))}, "mask: .*does not fit"),
        (lambda k: {"maps": k[0, 0, :2]}, "maps: .*do not fit"),
        (lambda k: {"noise": -1}, "above 0"),
        (lambda k: {"weight": 1}, "unknown setting"),
        (lambda k: {"memory": "1M"}, "needs up to"),
    ],
)
def test_bad_input_is_a_value_error(data, change, cause):
    with pytest.raises(ValueError, match=cause):
        mrisbl.reconstruct(**{"kspace": data[0], "axes": AXES} | change(data[0]))


def test_a_trajectory_through_the_grid_gives_the_cartesian_image(data):
    pytest.importorskip("finufft")
    kspace, _, maps = data
    points = np.moveaxis(np.indices(GRID), 0, -1) - np.array(GRID) // 2
    images = mrisbl.reconstruct(
        kspace[0],
        axes="contrast,coil,shot,sample",
        maps=maps,
        trajectory=points,
        trajectory_units="cycles-per-fov",
        matrix=GRID,
    )
    truth = phantom(GRID, 3)
    assert images.axes == ("contrast", "y", "x")
    assert np.linalg.norm(images.mean - truth) < 0.05 * np.linalg.norm(truth)


def test_importing_the_package_loads_no_numpy():
    subprocess.run(
        [sys.executable, "-c", "import mrisbl, sys; exit('numpy' in sys.modules)"], check=True
    )
