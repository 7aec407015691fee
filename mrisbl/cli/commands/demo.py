"""mrisbl demo: a first reconstruction, without any data."""

from pathlib import Path

import click

from mrisbl.cli import console
from mrisbl.cli.job_report import run_and_report

GRID = (224, 192)
CONTRASTS, COILS, ACCELERATION, NOISE = 3, 8, 6, 0.01


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="mrisbl_demo",
    show_default=True,
    metavar="DIR",
)
@console.overwrite_option
@console.json_option
@console.quiet_option
def demo(output: Path, overwrite: bool, as_json: bool, quiet: bool) -> None:
    """Simulate a scan, reconstruct it and draw the result.

    The folder also keeps the scan and its mask, to try other commands on.

    \b
    Example:
      mrisbl demo -o demo
    """
    import numpy as np

    from mrisbl.formats.files import refuse_existing
    from mrisbl.formats.options import ReadOptions
    from mrisbl.formats.writers import write_kspace, write_masks
    from mrisbl.run.request import Job
    from mrisbl.simulate.acquire import acquire
    from mrisbl.simulate.coils import coil_maps
    from mrisbl.simulate.masks import make_mask
    from mrisbl.simulate.phantom import phantom

    kspace_path, mask_path = output / "kspace.h5", output / "mask.npy"
    for path in (output / "recon.h5", kspace_path, mask_path):
        refuse_existing(path, overwrite)
    rng = np.random.default_rng(0)
    kspace = acquire(phantom(GRID, CONTRASTS), coil_maps(COILS, GRID), NOISE, rng)
    masks = [make_mask("lines", GRID, ACCELERATION, calibration=16, rng=rng) for _ in kspace]
    write_kspace(kspace_path, kspace, ["contrast", "coil", "y", "x"], overwrite=overwrite)
    write_masks(mask_path, np.stack(masks), overwrite)
    job = Job([kspace_path], output, read_options=ReadOptions(mask=mask_path), overwrite=overwrite)
    run_and_report(job, as_json, quiet)
    if not quiet:
        console.note(f"see {output / 'report.png'}")
