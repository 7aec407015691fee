import json
from types import SimpleNamespace

import numpy as np
import pytest

from mrisbl.benchmark.suites import flaws
from mrisbl.errors import DataError
from mrisbl.simulate.flaws import FLAWS
from mrisbl.simulate.phantom import phantom

GRID = (32, 32)
TRUTH = abs(phantom(GRID))
SOUND = {"error_percent": 4.0}


def judged(monkeypatch, error, std, causes=(None,), sound=SOUND):
    """Of a reconstruction that is too bright by the share `error`."""

    def reconstruct(kspace, **options):
        if error is None:
            raise DataError("no centre")
        truth = np.stack([TRUTH] * len(causes))
        return SimpleNamespace(
            mean=(1 + error) * truth,
            magnitude_std=std * truth,
            diagnostics={"units": [{"failure": cause} for cause in causes]},
        )

    monkeypatch.setattr(flaws.api, "reconstruct", reconstruct)
    return flaws.try_flaw(flaws.Trial("", flaws.REGULAR, slices=len(causes)), GRID, sound)


@pytest.mark.parametrize(
    ("error", "std", "causes", "sound", "outcome"),
    [
        (0.049, 0.05, [None], SOUND, "mended"),
        (0.051, 0.05, [None], SOUND, "covered"),
        (0.04, 0.02, [None], SOUND, "silently wrong"),
        (0.5, np.inf, ["moved"], SOUND, "failed"),
        (0.5, np.inf, [None, "moved", None], SOUND, "failed"),
        (None, None, [None], SOUND, "refused"),
        (0.5, np.inf, ["moved", "moved", None], SOUND, "false alarm"),
        (None, None, [None] * 3, SOUND, "false alarm"),
        (0.04, np.inf, ["moved"], None, "false alarm"),
        (0.04, 0.04, [None], None, "sound"),
    ],
)
def test_outcomes(monkeypatch, error, std, causes, sound, outcome):
    with np.errstate(invalid="ignore"):
        row = judged(monkeypatch, error, std, causes, sound)
    assert row["outcome"] == outcome
    assert row["cause"] == ("no centre" if error is None else "moved" if any(causes) else None)


def test_one_very_wrong_column_is_not_covered(monkeypatch):
    monkeypatch.setattr(flaws, "_reference", lambda *_: (TRUTH[0] + np.eye(32)[16], TRUTH[0] > 0))
    row = judged(monkeypatch, 0, 0.05)
    assert row["in_95_percent_interval"] > 90
    assert row["outcome"] == "silently wrong"


def test_every_flaw_is_tried():
    assert {name for trial in flaws.TRIALS for name in trial.flaws} == set(FLAWS)


@pytest.mark.slow
def test_the_command_compares_a_flaw_with_the_sound_scan(cli):
    done = cli("benchmark", "flaws", "--quick", "--only", "bright-spot", "--json")
    ((sound, flawed),) = json.loads(done.stdout)["tables"].values()
    assert (sound["outcome"], flawed["flaw"]) == ("sound", "bright-spot")
    assert flawed["outcome"] in ("mended", "covered")
