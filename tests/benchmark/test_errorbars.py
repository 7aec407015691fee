import json

import numpy as np
import pytest
import scipy.io
from click.testing import CliRunner

from mrisbl.benchmark.suites.errorbars import (
    CONTRASTS,
    DRAWS,
    MATRIX,
    TRIALS,
    invention,
    pixel_coverage,
    region_coverage,
)
from mrisbl.cli.commands.benchmark import benchmark
from mrisbl.mri.settings import Settings
from mrisbl.simulate.phantom import phantom

each_trial = pytest.mark.parametrize("trial", TRIALS, ids=str)


@pytest.fixture(scope="module")
def truth():
    return phantom((MATRIX, MATRIX), CONTRASTS)


@pytest.fixture(scope="module")
def on_a_user_s_images(tmp_path_factory):
    path = tmp_path_factory.mktemp("errorbars") / "images.npy"
    np.save(path, phantom((64, 64), 2))
    words = f"errorbars {path} --axes contrast,y,x --coils 1 --acceleration 2 -o {path.parent}"
    return json.loads(CliRunner().invoke(benchmark, [*words.split(), "--json"]).stdout)


def test_intervals_on_a_user_s_images_are_wide_enough(on_a_user_s_images):
    assert min(on_a_user_s_images["headlines"].values()) >= 90
    assert len(on_a_user_s_images["tables"]) == 3


@pytest.mark.xfail(strict=True, reason="at 2× on so small a grid, they hold every round region")
def test_intervals_on_a_user_s_images_are_not_too_wide(on_a_user_s_images):
    assert max(on_a_user_s_images["headlines"].values()) <= 99


@pytest.mark.slow
@each_trial
def test_intervals_of_regions_hold(truth, trial):
    found = region_coverage(truth, trial.reconstruct(truth, Settings(draws=DRAWS)))
    assert all(90 <= coverage <= 99 for coverage in found.values()), found


@pytest.mark.slow
@each_trial
def test_complex_and_phase_errors_are_covered_as_well_as_the_magnitude(truth, trial):
    found = pixel_coverage(truth, trial)
    assert found["magnitude_percent"] > 92
    assert min(found["complex_percent"], found["phase_percent"]) > found["magnitude_percent"] - 1


@pytest.fixture(scope="module")
def joining(truth):
    return invention(truth, TRIALS[0])


def keeps_lesions_apart(found):
    return found["lesion_height_percent"] >= 80 and found["lesion_leak_percent"] <= 5


@pytest.mark.slow
def test_a_shifted_contrast_loses_nothing_by_being_joined(joining):
    assert joining["gain_when_shifted_db"] >= -0.2


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="the phantom misses both goals; docs/roi.md has the figures")
def test_lesions_stay_in_their_contrast_of_the_phantom(joining):
    assert keeps_lesions_apart(joining), joining


@pytest.mark.slow
def test_joining_real_contrasts_invents_nothing(scans):
    images = scipy.io.loadmat(scans / "brain_4contrast_complex.mat")["IMG_combo"].T
    found = invention(images.astype(np.complex64), TRIALS[0])
    assert keeps_lesions_apart(found), found
    assert found["gain_when_shifted_db"] >= -0.2
