import json
from pathlib import Path

import numpy as np
import pytest

from mrisbl.cli.commands.mask import mask as mask_command
from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions
from mrisbl.formats.writers import write_kspace
from mrisbl.simulate.masks import PATTERNS


def as_recon_reads_it(path, n_contrasts, grid):
    axes = ["contrast", *"zyx"[-len(grid) :]]
    write_kspace(Path("k.h5"), np.ones((n_contrasts, *grid), np.complex64), axes, overwrite=True)
    return open_scan([Path("k.h5")], ReadOptions(mask=Path(path))).read(()).mask


def test_the_command_offers_every_pattern():
    option = next(param for param in mask_command.params if param.name == "pattern")
    assert set(option.type.choices) == set(PATTERNS)


@pytest.mark.parametrize("suffix", [".npy", ".h5", ".cfl", ".nii.gz"])
@pytest.mark.parametrize(
    ("n_contrasts", "grid"), [(16, (16, 16)), (1, (16, 16)), (2, (16, 16, 16))]
)
def test_recon_reads_each_format_even_when_all_sizes_agree(cli, suffix, n_contrasts, grid):
    options = ["--matrix", ",".join(map(str, grid)), "--contrasts", n_contrasts, "-R", 2]
    cli("mask", *options, "-o", "expected.npy")
    cli("mask", *options, "-o", f"mask{suffix}")
    found = as_recon_reads_it(f"mask{suffix}", n_contrasts, grid)
    np.testing.assert_array_equal(found, np.load("expected.npy").reshape(found.shape))


@pytest.mark.parametrize("pattern", ["lines", "regular", "poisson"])
def test_each_contrast_gets_its_own_mask(cli, pattern):
    cli("mask", "--matrix", "64,48", "--contrasts", 3, "--pattern", pattern, "-o", "mask.npy")
    assert len({mask.tobytes() for mask in as_recon_reads_it("mask.npy", 3, (64, 48))}) == 3


def test_the_measured_acceleration_is_reported(cli):
    done = cli("mask", "--matrix", "45x8", "-R", 4, "-o", "mask.npy", "--json")
    assert json.loads(done.stdout)["acceleration"] == pytest.approx(1 / np.load("mask.npy").mean())
    assert "measured acceleration 4.09" in done.stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--matrix", "100,8", "--calibration", 37],
        ["--matrix", "64"],
        ["--matrix", "64,-1"],
        ["--matrix", "8192,8192,8192"],
        ["-R", "nan"],
        ["-R", "inf"],
        ["-R", 0],
    ],
)
def test_a_wrong_request_writes_nothing(cli, options):
    cli("mask", "-o", "mask.npy", *options, exit_code=2)
    assert not list(Path().iterdir())


def test_an_earlier_mask_is_kept_unless_told_otherwise(cli):
    cli("mask", "-o", "mask.npy")
    cli("mask", "-o", "mask.npy", "-R", 1, exit_code=2)
    assert np.load("mask.npy").mean() == 0.25
    cli("mask", "-o", "mask.npy", "-R", 1, "--overwrite")
    assert np.load("mask.npy").all()
