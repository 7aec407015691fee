import json

import numpy as np
import pytest
import scipy.io

from mrisbl.benchmark.coverage import invention, pixel_coverage, region_coverage
from mrisbl.benchmark.suites.errorbars import CONTRASTS, DRAWS, MATRIX, TRIALS
from mrisbl.mri.settings import Settings
from mrisbl.simulate.phantom import phantom

each_trial = pytest.mark.parametrize("trial", TRIALS, ids=str)


@pytest.fixture(scope="module")
def truth():
    return phantom((MATRIX, MATRIX), CONTRASTS)


def test_the_suite_runs_on_images_of_the_user(cli):
    np.save("images.npy", phantom((64, 64), 2))
    options = ["--axes", "contrast,y,x", "--coils", 1, "--acceleration", 2, "--json"]
    record = json.loads(cli("benchmark", "errorbars", "images.npy", *options).stdout)
    assert all(70 < value <= 100 for value in record["headlines"].values())
    assert len(record["tables"]) == 3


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
@pytest.mark.xfail(reason="the phantom misses both goals; docs/roi.md has the figures")
def test_lesions_stay_in_their_contrast_of_the_phantom(joining):
    assert keeps_lesions_apart(joining), joining


@pytest.mark.slow
def test_joining_real_contrasts_invents_nothing(scans):
    images = scipy.io.loadmat(scans / "brain_4contrast_complex.mat")["IMG_combo"].T
    found = invention(images.astype(np.complex64), TRIALS[0])
    assert keeps_lesions_apart(found), found
    assert found["gain_when_shifted_db"] >= -0.2
