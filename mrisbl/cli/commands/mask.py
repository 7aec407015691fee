"""mrisbl mask: a standard sampling pattern."""

from pathlib import Path

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import parse_matrix

MAX_MASK_SAMPLES = 1 << 31


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="A .npy, .h5, .cfl, .nii or .nii.gz file.",
)
@click.option(
    "--matrix",
    default="256,256",
    show_default=True,
    callback=parse_matrix,
    metavar="[NZ,]NY,NX",
    help="The k-space grid; x is the readout.",
)
@click.option(
    "--pattern",
    type=click.Choice(["lines", "regular", "low-pass", "poisson"]),
    default="lines",
    show_default=True,
    help="Random, evenly spaced or central lines, or a Poisson disc of points.",
)
@click.option(
    "-R",
    "--acceleration",
    default=4.0,
    show_default=True,
    help="All samples over those measured, the centre included.",
)
@click.option(
    "--calibration",
    type=click.IntRange(0),
    metavar="N",
    help="Width of the calibration (ACS) region.  [default: 24, or half the samples if less]",
)
@click.option(
    "--partial-fourier", default=1.0, metavar="FRACTION", help="Part of y to sample, such as 0.75."
)
@click.option(
    "--contrasts",
    type=click.IntRange(1, 1024),
    default=1,
    metavar="N",
    help="Make a different mask for each of N contrasts.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@console.overwrite_option
@console.json_option
def mask(
    output: Path,
    matrix: tuple[int, ...],
    pattern: str,
    acceleration: float,
    calibration: int | None,
    partial_fourier: float,
    contrasts: int,
    seed: int,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Make a standard sampling mask.

    \b
    Example:
      mrisbl mask --matrix 256,256 --acceleration 4 -o mask.npy
    """
    import math

    import numpy as np

    from mrisbl.formats.writers import output_kind, write_masks
    from mrisbl.scan import ENCODED_AXES
    from mrisbl.simulate.masks import make_mask

    output_kind(output)  # a wrong suffix shows before the work
    if contrasts * math.prod(matrix) > MAX_MASK_SAMPLES:
        raise click.UsageError(f"a mask holds {MAX_MASK_SAMPLES:,} samples at most; lower --matrix")
    masks = np.stack(
        [
            make_mask(
                pattern,
                matrix,
                acceleration,
                calibration=calibration,
                rng=np.random.default_rng([seed, contrast]),
                partial_fourier=partial_fourier,
                shift=contrast,
            )
            for contrast in range(contrasts)
        ]
    )
    write_masks(output, masks, overwrite)
    # The readout is always written: without it, (contrast, y) could pass for (y, x).
    axes = ("contrast",) * (contrasts > 1) + ENCODED_AXES[-len(matrix) :]
    shape = masks.shape[-len(axes) :]
    sizes = dict(zip(axes, shape, strict=True))
    measured = masks.size / int(np.count_nonzero(masks))
    console.note(f"measured acceleration {measured:.2f}; axes {','.join(axes)} {shape}")
    if as_json:
        console.print_json({"path": str(output), "sizes": sizes, "acceleration": measured})
    else:
        click.echo(output)
