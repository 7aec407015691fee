"""The CUDA kernels against the portable code in double precision.

Without a GPU the same sources, behind the same wrappers, are compiled as C++ and run in a loop.
"""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from mrisbl.linalg import arrays, cg, channels, dispatch, fields, kronecker, stencil
from mrisbl.linalg.cuda import launch
from mrisbl.linalg.devices import HOST, device_array
from mrisbl.linalg.stationary import Level, cosine_filters
from mrisbl.mri import coils

SHIM = """
#include <math.h>
#define __device__ static
#define __global__
struct { unsigned x; } static blockIdx, threadIdx, blockDim = {%d};
%s
extern "C" void run(float** a) {
    for (blockIdx.x = 0; blockIdx.x < %d; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) %s(%s);
}
"""
GRIDS = [(7, 18), pytest.param((3, 2, 5), marks=pytest.mark.slow)]


@pytest.fixture
def sources(monkeypatch, tmp_path):
    """Send NumPy arrays to the CUDA twins, and collect the sources that they compile."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    collected = []

    def compiled(name, source, threads):
        collected.append(source)
        library, size = tmp_path / f"{len(collected)}.so", launch.THREADS_PER_BLOCK
        count = source.count("__restrict__")
        arguments = ", ".join(f"a[{k}]" for k in range(count))
        text = SHIM % (size, source, -(-threads // size), name, arguments)
        command = ["g++", "-shared", "-fPIC", "-Wall", "-Werror", "-Wno-unused", "-xc++", "-"]
        subprocess.run([*command, "-o", library], input=text, text=True, check=True)
        run = ctypes.CDLL(str(library)).run
        return lambda *given: run((ctypes.c_void_p * count)(*(a.ctypes.data for a in given)))

    monkeypatch.setattr(launch, "compiled", compiled)
    monkeypatch.setattr(dispatch, "kernel_package", lambda a: "cuda" * (a.dtype.char in "fF"))
    launch._prepared.cache_clear()
    yield collected
    launch._prepared.cache_clear()


@pytest.fixture(params=["g++", pytest.param("gpu", marks=pytest.mark.gpu)])
def agree(request):
    like = device_array("cuda") if request.param == "gpu" else HOST
    sources = request.getfixturevalue("sources") if like is HOST else None

    def check(function, *arguments):
        def run(convert):
            single = [getattr(a, "dtype", None) in ("f", "F") for a in arguments]
            result = function(
                *(convert(a) if s else a for a, s in zip(arguments, single, strict=True))
            )
            return map(arrays.to_host, result if isinstance(result, tuple) else [result])

        pairs = run(lambda a: arrays.to_device(a, like)), run(lambda a: a * np.float64(1))
        for found, expected in zip(*pairs, strict=True):
            assert (found.shape, 2 * found.itemsize) == (expected.shape, expected.itemsize)
            np.testing.assert_allclose(found, expected, atol=2e-5 * abs(expected).max())
        assert sources != []

    return check


def noise(rng, *shape, like=HOST.real):
    return arrays.standard_normal(rng, shape, like)


def positive_field(rng, blocks, size, grid):
    a = noise(rng, blocks * size, 2 * size + 3, *((n + 1) // 2 for n in grid))
    return fields.outer(a, a, size)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(("size", "dilation", "blocks"), [(3, 1, 1), (2, 3, 2)])
def test_kronecker(agree, grid, size, dilation, blocks, rng):
    details = Level(grid, cosine_filters(size), dilation).details
    weights = positive_field(rng, blocks, 4, grid), positive_field(rng, 1, len(details.taps), grid)
    images = noise(rng, 2, 2 * blocks, *grid, like=HOST)
    agree(kronecker.weighted_normal, images[0], details, *weights)
    agree(kronecker.weighted_moments, images, details, *weights)
    lopsided = [noise(rng, *field.shape) for field in weights]
    u = np.asfortranarray(noise(rng, 2 * blocks, *details.output_shape, like=HOST))
    agree(kronecker.weighted_adjoint, u, details, *lopsided)


@pytest.mark.parametrize("grid", GRIDS)
def test_fields(agree, grid, rng):
    field = positive_field(rng, 2, 6, grid)
    agree(fields.invert, field)
    agree(channels.mix_channels, noise(rng, 6, *grid, like=HOST), noise(rng, *field.shape))


@pytest.mark.parametrize("grid", GRIDS)
def test_complex_images(agree, grid, rng):
    x, details = noise(rng, 2, 3, *grid, like=HOST), Level(grid, cosine_filters(2), 1).details
    agree(channels.to_channels, x[:, 0])
    agree(channels.from_channels, noise(rng, 4, *grid))
    agree(coils.combine, x, noise(rng, 3, *grid, like=HOST))
    agree(stencil.blur, x, 2, len(grid))
    agree(details.forward, x)
    agree(details.adjoint, noise(rng, 2, *details.output_shape, like=HOST))


def test_steps_of_conjugate_gradients(agree, rng):
    agree(arrays.inner, *noise(rng, 2, 3, 70, 71, like=HOST))
    agree(arrays.inner, *noise(rng, 2, 3, 5))
    agree(cg.ratio, *np.float32([[1, 2, 3], [4, 0, -1]]))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_every_kernel_compiles_for_an_h100(sources, tmp_path, rng):
    grid = (6, 5)
    x, field = noise(rng, 8, *grid), positive_field(rng, 1, 8, grid)
    details, images = Level(grid, cosine_filters(3), 1).details, channels.from_channels(x)
    kronecker.weighted_normal(channels.mix_channels(images, field), details, *fields.invert(field))
    kronecker.weighted_moments(images[None], details, field, field)
    coils.combine(images, images)
    cg.ratio(*[arrays.inner(x, x)] * 2)
    text = "".join(f"namespace unit{k} {{{source}}}\n" for k, source in enumerate(sources))
    (tmp_path / "all.cu").write_text(text.replace('extern "C"', ""))
    subprocess.run(["nvcc", "-arch=sm_90", "-cubin", "all.cu"], cwd=tmp_path, check=True)
    code = (tmp_path / "all.cubin").read_bytes()
    assert all(name in code for name in (b"weigh", b"moment", b"invert", b"filter", b"combine"))
