"""mrisbl simulate: fully sampled k-space whose true image is known."""

import math
from pathlib import Path
from typing import Any

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import file_option, parse_matrix
from mrisbl.errors import UsageError


def parse_flaws(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float | None]:
    parts = [text.partition(":") for text in texts]
    flaws = {name: click.FLOAT(size, param, ctx) if colon else None for name, colon, size in parts}
    if len(flaws) < len(texts):
        raise click.BadParameter("name each flaw once")
    return flaws


@click.command()
@click.argument("images", nargs=-1, type=click.Path(path_type=Path))
@file_option("-o", "--output", required=True, help="A .h5, .cfl, .npy, .nii or .nii.gz file.")
@click.option(
    "--matrix",
    callback=parse_matrix,
    metavar="[NZ,]NY,NX",
    help="The phantom's grid; three sizes make it 3-D.  [default: 256,256]",
)
@click.option(
    "--contrasts", type=click.IntRange(1, 1024), help="The phantom's contrasts.  [default: 1]"
)
@click.option("--coils", type=click.IntRange(1, 1024), default=8, show_default=True)
@click.option(
    "--slices",
    type=click.IntRange(1, 8192),
    metavar="N",
    help="How many: of an image, the central N.  [default: 1 of the phantom, all of an image]",
)
@click.option("--3d", "as_volume", is_flag=True, help="Fourier-encode an image's third axis too.")
@click.option(
    "--noise",
    type=float,
    metavar="STD",
    help="Of a complex sample.  [default: 1% of the bright tissue]",
)
@click.option("--trajectory", type=click.Choice(["radial", "spiral"]), help="Needs .h5.")
@click.option(
    "-R",
    "--acceleration",
    type=click.FloatRange(1, 1000),
    help="Of the trajectory, at the edge of k-space.  [default: 1]",
)
@click.option("--shots", type=click.IntRange(1, 1 << 20), help="Spokes, or a spiral's interleaves.")
@click.option(
    "--flaw",
    "flaws",
    multiple=True,
    callback=parse_flaws,
    metavar="NAME[:SIZE]",
    help="Add bright-spot, late-echo, gradient-delays, wrong-angles, motion, line-phases, "
    "two-shots, spoke-gains, centre-gap, spikes, zipper, filter, coil-images or flipped-maps. "
    "Repeat it for several.",
)
@click.option("--flawed-slices", metavar="LIST", help="Such as 0 or 2,5-9.  [default: all]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@file_option("--save-truth", help="Also write the true image.")
@file_option("--save-maps", help="Also write the coil maps.")
@console.overwrite_option
@console.json_option
def simulate(flawed_slices: str | None, as_json: bool, **options: Any) -> None:
    """Make k-space from a brain phantom, or from NIfTI IMAGES, one for each contrast.

    \b
    Examples:
      mrisbl simulate --contrasts 3 -o kspace.h5 --save-truth truth.h5
      mrisbl simulate T1.nii.gz T2.nii.gz --slices 5 -o kspace.h5
      mrisbl simulate --trajectory radial --shots 64 -o radial.h5
      mrisbl simulate --flaw motion:3 --flaw spikes -o flawed.h5
    """
    from mrisbl.formats.limits import MAX_VALUE
    from mrisbl.run.units import parse_slices
    from mrisbl.tools.simulation import SimulationJob, run_simulation

    try:
        slices = None if flawed_slices is None else parse_slices(flawed_slices)
    except UsageError as error:
        raise UsageError(str(error).replace("--slices", "--flawed-slices")) from error
    job = SimulationJob(flawed_slices=slices, **options)
    if slices and not job.flaws:
        raise click.UsageError("--flawed-slices belongs to --flaw; name a flaw too")
    if job.noise is not None and not 0 <= job.noise < MAX_VALUE:
        raise click.UsageError("--noise is a standard deviation: a finite number, 0 or more")
    if job.acceleration and math.isnan(job.acceleration):
        raise click.UsageError("-R takes a number from 1 to 1000")
    if (job.acceleration or job.shots) and not job.trajectory:
        raise click.UsageError("-R and --shots belong to --trajectory; on a grid use `mrisbl mask`")
    if job.trajectory == "radial" and job.acceleration and job.shots:
        raise click.UsageError("-R and --shots both set the number of spokes; give one")
    sizes, level = run_simulation(job)
    if as_json:
        console.print_json({"path": str(job.output), "sizes": sizes, "noise_std": level})
    else:
        console.note(f"axes {','.join(sizes)} {tuple(sizes.values())}; noise {level:.4g}")
        click.echo(job.output)
