import array_api_strict as strict
import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from mrisbl.errors import UsageError
from mrisbl.linalg.stationary import StationaryWavelet, cosine_filters
from mrisbl.linalg.wavelets import OrthogonalWavelet, wavelet_filters
from mrisbl.mri.coils import CoilMaps, CoilMapSets
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.sampling import MaskedFourier

GRIDS = [(9, 12), (8, 7), (5, 6, 7)]


def noise(rng, *shape, dtype=np.complex128):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def counts(rng, grid, kind):
    shape = {"points": grid, "lines": (*grid[:-1], 1), "columns": grid[-1:], "full": (1,)}[kind]
    values = rng.integers(3, size=shape)
    values.flat[0] = 1
    return np.broadcast_to(values, grid)


def operators(grid, xp, dtype):
    rng = np.random.default_rng(0)
    maps = [CoilMaps(xp.asarray(noise(rng, 3, *grid, dtype=dtype))) for _ in range(2)]
    kinds = ("points", "lines", "columns", "full")
    fouriers = {kind: MaskedFourier(counts(rng, grid, kind), maps[0].maps) for kind in kinds}
    lines = fouriers["lines"]
    return fouriers | {
        "some lines": lines.weighted(lines.readouts() % 2 == 0),
        "some samples": lines.weighted(rng.random(lines.output_shape) < 0.5),
        "coils": maps[0],
        "two sets": CoilMapSets(maps),
        "orthogonal": OrthogonalWavelet(grid, "db2", 3),
        "stationary": StationaryWavelet(grid, [cosine_filters(3), wavelet_filters("db2")]),
        "encoding": Encoding(maps[0], list(fouriers.values())),
        "encoding with two sets": Encoding(CoilMapSets(maps), list(fouriers.values())),
    }


NAMES = list(operators(GRIDS[0], np, np.complex128))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("name", NAMES)
def test_adjoint_and_normal(name, grid, dtype, rng):
    operator = operators(grid, np, dtype)[name]
    x = noise(rng, 2, *operator.input_shape, dtype=dtype)
    y = noise(rng, 2, *operator.output_shape, dtype=dtype)
    before = x.copy(), y.copy()
    image, back, tolerance = operator.forward(x), operator.adjoint(y), 300 * np.finfo(dtype).eps
    assert (image.shape, image.dtype, back.shape, back.dtype) == (y.shape, dtype, x.shape, dtype)
    assert np.isclose(np.vdot(y, image), np.vdot(back, x), rtol=max(tolerance, 1e-6))
    np.testing.assert_allclose(operator.normal(x), operator.adjoint(image), atol=1e-4)
    assert np.array_equal(x, before[0]) and np.array_equal(y, before[1])


@pytest.mark.parametrize("name", NAMES)
def test_portable_code_agrees_with_the_kernels(name, rng):
    ours, portable = (operators((9, 70), xp, np.complex64)[name] for xp in (np, strict))
    x = noise(rng, 2, *ours.input_shape, dtype=np.complex64)
    for method, argument in (("forward", x), ("normal", x), ("adjoint", ours.forward(x))):
        expected = np.from_dlpack(getattr(portable, method)(strict.asarray(argument)))
        np.testing.assert_allclose(getattr(ours, method)(argument), expected, atol=1e-4)


@given(st.lists(st.integers(2, 9), min_size=2, max_size=3), st.sampled_from(["points", "lines"]))
def test_samples_are_those_of_centred_kspace(grid, kind):
    rng = np.random.default_rng(0)
    x, weights = noise(rng, *grid), counts(rng, tuple(grid), kind)
    kspace = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(x), norm="ortho"))
    fourier = MaskedFourier(weights, x)
    where = tuple(fourier.frequencies + np.array(grid)[:, None] // 2)
    assert len(where[0]) == np.count_nonzero(weights)
    np.testing.assert_allclose(fourier.forward(x), (kspace * np.sqrt(weights))[where], atol=1e-12)
    np.testing.assert_allclose(fourier.measured(kspace), fourier.forward(x), atol=1e-12)


def test_readouts_follow_the_mask(rng):
    lines = np.repeat(np.arange(12)[:, None] % 3 == 0, 10, axis=1)
    short_echo = lines & (np.arange(10) > 2)
    points = rng.random((12, 10)) < 0.4
    sizes = [
        set(np.bincount(MaskedFourier(mask.astype(int), noise(rng, 1)).readouts()))
        for mask in (lines, lines.T, short_echo, points)
    ]
    assert sizes == [{10}, {10}, {7}, {1}]


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("shape", [(32,), (16, 24), (8, 8, 16)])
@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "coif1"])
def test_orthogonal_wavelet_is_that_of_pywavelets(wavelet, shape, rng):
    x = rng.standard_normal(shape)
    expected = pywt.coeffs_to_array(pywt.wavedecn(x, wavelet, "periodization", level=2))[0]
    np.testing.assert_allclose(OrthogonalWavelet(shape, wavelet, 2).forward(x), expected, atol=1e-9)


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4"])
def test_stationary_wavelet_is_that_of_pywavelets_but_for_centring(wavelet, rng):
    x = rng.standard_normal((16, 24))
    levels = pywt.swtn(x, wavelet, 3, trim_approx=True, norm=True)[:0:-1]
    expected = [level[key] for level in levels for key in ("ad", "da", "dd")]
    bands = StationaryWavelet(x.shape, [wavelet_filters(wavelet)] * 3).forward(x)
    for band, theirs in zip(bands, expected, strict=True):
        assert any(np.allclose(band, np.roll(theirs, n, (0, 1))) for n in range(-24, 24))


@pytest.mark.parametrize("name", ["bior2.2", "dmey", "morl", "nonsense"])
def test_other_wavelets_are_refused(name):
    with pytest.raises(UsageError, match="not an orthogonal wavelet"):
        wavelet_filters(name)
