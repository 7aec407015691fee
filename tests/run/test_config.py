"""Settings from files and options."""

import re
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from mrisbl.errors import UsageError
from mrisbl.mri.models import pooled
from mrisbl.mri.reconstruct import reconstruct_unit
from mrisbl.mri.settings import READERS, Settings, make_settings
from mrisbl.run.config import load_settings
from mrisbl.scan import Measurement
from mrisbl.simulate.phantom import phantom

CONFIGS = Path(__file__).parents[2] / "configs"
DEFAULT = CONFIGS / "default.toml"


def test_the_default_file_names_every_setting_at_its_default():
    named = re.findall(r"^(?:# )?(\w+) (?:=| +#)", DEFAULT.read_text(), re.MULTILINE)
    assert sorted(named) == sorted(Settings.__struct_fields__)
    assert load_settings(DEFAULT, {}) == Settings()


def test_its_commented_values_are_those_of_the_default_method():
    spelled_out = make_settings(tomllib.loads(re.sub(r"\n# (\w+ =)", r"\n\1", DEFAULT.read_text())))
    assert (spelled_out.iterations, spelled_out.tolerance) == (pooled.ITERATIONS, pooled.TOLERANCE)
    rng = np.random.default_rng(0)
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(phantom((32, 32)))), (1, 2))
    kspace = (kspace + rng.standard_normal(kspace.shape)).astype(np.complex64)
    measurement = Measurement(kspace[:, None], np.ones(kspace.shape, np.float32))
    ours, theirs = (
        reconstruct_unit(measurement, settings, np.random.default_rng(0))
        for settings in (spelled_out, Settings())
    )
    np.testing.assert_array_equal(ours.variance, theirs.variance)


def test_a_preset_on_the_command_line_overrides_a_file():
    assert load_settings(DEFAULT, {"preset": "paper"}) == Settings(prior="orthogonal")
    assert load_settings(CONFIGS / "paper.toml", {"preset": "default"}).prior == "pooled"
    assert load_settings(CONFIGS / "paper.toml", {"preset": None}).prior == "orthogonal"


def test_a_file_may_leave_the_method_to_the_command_line(tmp_path):
    (tmp_path / "c.toml").write_text("scale = 1")
    assert load_settings(tmp_path / "c.toml", {"method": "vb"}) == Settings(method="vb", scale=1)


@pytest.mark.parametrize("method", ["cofem", "vb", "map", "sense", "zero-filled"])
def test_defaults_suit_every_method(method):
    assert load_settings(DEFAULT, {"method": method}) == Settings(method=method)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"method": "sense", "wavelet": "db2"}, "'wavelet' has no effect with --method sense"),
        ({"method": "map", "draws": 4}, "'draws' has no effect"),
        ({"method": "zero-filled", "seed": 1}, "'seed' has no effect"),
        ({"probes": 8}, "is for --preset paper"),
        ({"real": True}, "is for --preset differences"),
        ({"preset": "paper", "strength": 2}, "'strength' has no effect"),
        ({"method": "vb", "scale": 0.1, "strength": 2}, "either"),
        ({"preset": "paper", "prior": "pooled"}, "give only one"),
        ({"preset": "paper", "method": "vb"}, "belongs to --method cofem"),
        ({"draws": 0}, "'draws'.*>= 1"),
    ],
)
def test_what_would_be_ignored_is_refused(values, message):
    with pytest.raises(UsageError, match=message):
        make_settings(values)


def test_every_setting_says_who_reads_it():
    assert {"method", "prior", *READERS} == set(msgspec.structs.asdict(Settings()))
