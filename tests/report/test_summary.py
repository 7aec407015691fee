import io

import numpy as np
import pytest
from PIL import Image

from mrisbl.report.canvas import COLOURS, GREYS, Canvas
from mrisbl.report.summary import draw_summary
from mrisbl.scan import Diagnostics, Reconstruction
from mrisbl.simulate.phantom import phantom


def draw(mean, std=None, changes=(), mask_shape=None):
    file = io.BytesIO()
    diagnostics = Diagnostics([0.01] * len(mean), "learned", list(changes))
    draw_summary(
        file,
        zero_filled=abs(mean),
        reconstruction=Reconstruction(mean, magnitude_std=std, diagnostics=diagnostics),
        mask=np.ones(mask_shape or mean.shape, bool),
        title="scan é 頭\n.h5",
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


@pytest.mark.parametrize("shades", [GREYS, COLOURS])
def test_a_panel_keeps_its_orientation_and_brightens_with_value(shades):
    canvas, file = Canvas(8, 4), io.BytesIO()
    canvas.paste((0, 0, 8, 4), np.arange(32.0).reshape(4, 8), 31, shades)
    canvas.save(file)
    assert (np.diff(np.asarray(Image.open(file).convert("L"), int).ravel()) > 0).all()
