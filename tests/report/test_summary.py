import io

import matplotlib
import numpy as np
import pytest
from PIL import Image

from mrisbl.report.pictures import Panel, Row, draw_table
from mrisbl.report.summary import draw_summary
from mrisbl.scan import Diagnostics, Reconstruction
from mrisbl.simulate.phantom import phantom


def draw(mean, std=None, changes=(), mask_shape=None, **verdict):
    file = io.BytesIO()
    diagnostics = Diagnostics(
        noise_std=[0.01] * len(mean), noise_source="learned", changes=list(changes)
    )
    draw_summary(
        file,
        zero_filled=abs(mean),
        reconstruction=Reconstruction(mean, magnitude_std=std, diagnostics=diagnostics),
        mask=np.ones(mask_shape or mean.shape, bool),
        title="scan é 頭 \udce9 $_$\n.h5",
        **verdict,
    )
    return np.asarray(Image.open(file).convert("RGB")).astype(int)


def has_colour(picture):
    return np.ptp(picture, axis=-1).any()


def test_the_error_bar_is_drawn_only_where_there_is_one():
    mean = phantom((24, 20), 2)
    assert has_colour(draw(mean, abs(mean)))
    assert not has_colour(draw(mean))


@pytest.mark.parametrize("changes", [[0.0], [1.0, 0.1, 1e-12], [np.inf, np.nan]])
def test_convergence_adds_a_plot(changes):
    mean = phantom((24, 20))
    assert has_colour(draw(mean, changes=changes)[len(draw(mean)) - 20 :])


def test_each_contrast_has_its_own_grey_scale():
    mean = phantom((24, 20), 2)
    np.testing.assert_array_equal(draw(mean * np.float32([[[2**-30]], [[128]]])), draw(mean))


def test_a_volume_shows_its_middle_plane():
    mean = phantom((5, 24, 20))
    only_middle = mean * (np.arange(5) == 2)[:, None, None]
    np.testing.assert_array_equal(draw(only_middle), draw(mean))
    assert (draw(0 * mean) != draw(mean)).any()


def test_many_contrasts_and_an_uncropped_mask_fit_a_screen():
    mean = phantom((24, 20), 32)
    assert max(draw(mean, abs(mean), [0.1], mask_shape=(32, 24, 40)).shape) < 2200


def test_only_a_failed_verdict_is_in_colour_and_a_long_cause_takes_more_lines():
    mean = phantom((24, 20))
    passed = draw(mean, verdict="passed")
    failed = draw(mean, verdict="failed", failure="slice 3: " + "the patient moved " * 8)
    assert has_colour(failed) and not has_colour(passed)
    assert len(failed) > len(passed) > len(draw(mean))


def test_an_infinite_error_bar_is_drawn_as_the_largest():
    mean = phantom((24, 20))
    brightest = matplotlib.colormaps["inferno"](1.0, bytes=True)[:3]
    assert (draw(mean, np.full(mean.shape, np.inf)) == brightest).all(-1).sum() > 200**2


def test_the_user_s_matplotlibrc_changes_nothing():
    mean = phantom((24, 20))
    plain = draw(mean)
    with matplotlib.rc_context({"image.origin": "lower", "text.usetex": True, "figure.dpi": 30}):
        np.testing.assert_array_equal(draw(mean), plain)


@pytest.mark.parametrize("coloured", [False, True])
def test_a_panel_keeps_its_orientation_and_brightens_with_value(coloured):
    file = io.BytesIO()
    draw_table(file, "", "", [Row("", [Panel("", np.arange(16.0).reshape(4, 4), 15, coloured)])])
    centres = np.asarray(Image.open(file).convert("L"), int)[128:352:64, 52:276:64]
    assert (np.diff(centres.ravel()) > 0).all()
