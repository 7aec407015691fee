import numpy as np
import pytest
from skimage import metrics as skimage_metrics

from mrisbl.errors import DataError
from mrisbl.report import metrics
from mrisbl.report.scores import average, score_contrasts
from mrisbl.simulate.phantom import phantom


def test_whole_image_measures_agree_with_scikit_image(rng):
    reference = abs(phantom((48, 40))[0]).astype(float)
    image = reference + rng.normal(0, 0.05, reference.shape)
    peak = reference.max()
    whole = score_contrasts(image[None], reference[None])[0].whole
    assert whole.nrmse_percent == pytest.approx(
        100 * skimage_metrics.normalized_root_mse(reference, image)
    )
    assert whole.psnr_db == pytest.approx(
        skimage_metrics.peak_signal_noise_ratio(reference, image, data_range=peak)
    )
    assert whole.ssim == pytest.approx(
        skimage_metrics.structural_similarity(reference, image, data_range=peak)
    )


def test_the_object_keeps_dim_anatomy_and_skips_slices_of_air(rng):
    stack = abs(rng.normal(0, 0.01, (1, 2, 64, 64)))
    stack[0, 0, 16:48, 16:48] = 1
    stack[0, 0, 24:40, 24:40] = 0.03
    inside = metrics.object_mask(stack)
    assert inside[0, 16:48, 16:48].all()
    assert not inside[0, :12].any()
    assert not inside[1].any()


def test_error_in_the_air_counts_only_in_the_whole_image():
    reference = abs(phantom((48, 40)))
    image = 1.1 * reference
    image[0, 0, 0] = 10
    score = score_contrasts(image, reference)[0]
    assert score.object.nrmse_percent == pytest.approx(10, rel=1e-4)
    assert score.whole.nrmse_percent > 30


@pytest.fixture
def calibrated(rng):
    """A reference, an image, and the true deviation of that image's error."""
    reference = np.ones((1, 200, 200))
    std = np.broadcast_to(np.linspace(0.01, 0.1, 200), reference.shape)
    return reference + rng.normal(0, std), reference, std


def test_true_error_bars_score_as_such(calibrated):
    bars = score_contrasts(*calibrated)[0].error_bars
    assert bars.coverage50_percent == pytest.approx(50, abs=1)
    assert bars.coverage95_percent == pytest.approx(95, abs=0.5)
    assert bars.spread < 1.05
    assert bars.tracking > 0.9


def test_misplaced_and_flat_error_bars_are_caught(calibrated):
    image, reference, std = calibrated
    misplaced = score_contrasts(image, reference, std[..., ::-1])[0].error_bars
    assert misplaced.spread > 10
    assert misplaced.tracking < -0.9
    assert score_contrasts(image, reference, np.full_like(std, 0.06))[0].error_bars.tracking == 0
    assert score_contrasts(image, reference, 0 * std)[0].error_bars.coverage95_percent == 0


def test_coverage_allows_for_the_noise_of_the_reference(calibrated, rng):
    image, reference, std = calibrated
    noisy = reference + rng.normal(0, 0.1, reference.shape)
    bars = score_contrasts(image, noisy, std, reference_variance=0.01)[0].error_bars
    assert bars.coverage95_percent == pytest.approx(95, abs=0.5)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_contrasts_count_equally_at_any_scale(scale):
    reference = abs(phantom((32, 28), 2))
    image = reference * np.float32([1.03, 1.04])[:, None, None]
    scales = np.float32([1, scale])[:, None, None]
    plain = average(score_contrasts(image, reference)).object
    scaled = average(score_contrasts(image * scales, reference * scales)).object
    assert scaled.nrmse_percent == pytest.approx(np.sqrt((9 + 16) / 2), rel=1e-4)
    assert (scaled.psnr_db, scaled.ssim) == pytest.approx((plain.psnr_db, plain.ssim), rel=1e-4)


def test_a_blank_reference_is_refused():
    with pytest.raises(DataError, match="blank"):
        score_contrasts(np.ones((1, 8, 8)), np.zeros((1, 8, 8)))
