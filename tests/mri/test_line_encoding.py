import numpy as np
import pytest

from mrisbl.linalg.arrays import standard_normal
from mrisbl.linalg.devices import HOST
from mrisbl.mri import calibration, line_encoding
from mrisbl.mri.coils import CoilMaps
from mrisbl.mri.encoding import Encoding
from mrisbl.mri.line_encoding import LineEncoding
from mrisbl.mri.sampling import MaskedFourier
from tests.mri.test_reconstruct import simulate

GRID = (10, 12)


@pytest.mark.parametrize("strip_pixels", [35, 1000])
def test_it_acts_as_its_whole_maps_do(strip_pixels, monkeypatch, rng):
    monkeypatch.setattr(line_encoding, "STRIP_PIXELS", strip_pixels)
    bases = np.linalg.qr(standard_normal(rng, (GRID[1], 5, 3), HOST)).Q
    core, mixing = standard_normal(rng, (3, *GRID), HOST), standard_normal(rng, (5, 5), HOST)
    counts = np.broadcast_to(rng.integers(3, size=(2, GRID[0], 1)), (2, *GRID))
    samplings = [MaskedFourier(one, HOST) for one in counts]
    narrow = LineEncoding(bases, core, samplings)
    whole = Encoding(CoilMaps(np.einsum("xcd,dyx->cyx", bases, core)), samplings)
    lines = [sampling.readouts() % 2 == 0 for sampling in samplings]
    points = [rng.random(sampling.output_shape) < 0.5 for sampling in samplings]
    changes = [
        lambda encoding: encoding,
        lambda encoding: encoding.mixed(mixing),
        lambda encoding: encoding.weighted(encoding.padded(lines)),
        lambda encoding: encoding.weighted(encoding.padded(points)),
    ]
    x = standard_normal(rng, (3, 2, *GRID), HOST)
    for change in changes:
        ours, theirs = change(narrow), change(whole)
        expected = theirs.adjoint(theirs.forward(x))
        for found in ours.normal(x), ours.adjoint(ours.forward(x)):
            np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("noise", [0.002, 0.03])
def test_narrow_columns_change_neither_the_error_nor_the_noise(noise, monkeypatch):
    case, ranks = simulate((96, 80), coils=16, acceleration=3, noise=noise), []
    narrowed = calibration.with_narrow_columns

    def spy(likelihood):
        result = narrowed(likelihood)
        ranks.extend([len(result.operator.core), likelihood.data.shape[1]])
        return result

    monkeypatch.setattr(calibration, "with_narrow_columns", spy)
    narrow = case.solve()
    monkeypatch.setattr(calibration, "with_narrow_columns", lambda likelihood: likelihood)
    whole = case.solve()
    assert ranks[0] <= 0.7 * ranks[1]
    assert case.error(narrow) < 1.02 * case.error(whole)
    assert narrow.diagnostics.noise_std == pytest.approx(whole.diagnostics.noise_std, rel=0.05)
