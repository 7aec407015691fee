"""mrisbl design: what the scanner should measure."""

from pathlib import Path
from typing import Any

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import input_options

LISTED = 12


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="The mask: a .npy, .h5, .cfl, .nii or .nii.gz file. The order and a plot go beside it.",
)
@click.option(
    "-R", "--acceleration", type=float, help="All samples over those measured, the centre included."
)
@click.option(
    "--next",
    type=click.IntRange(1),
    metavar="N",
    help="Rank the N lines or points that an undersampled scan should measure next.",
)
@click.option("--points", is_flag=True, help="Treat 2-D data as the (z, y) plane of a 3-D scan.")
@click.option(
    "--calibration",
    type=click.IntRange(1),
    metavar="N",
    help="Width of the calibration (ACS) region.  [default: 20, or half the samples if less]",
)
@click.option(
    "--join",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Every N inputs are the contrasts of one scan.",
)
@click.option("--slices", metavar="LIST", help="Such as 0 or 2,5-9.  [default: three of each scan]")
@click.option(
    "--compare/--no-compare",
    default=True,
    help="Plot the error beside that of the usual masks.  [default: compare]",
)
@input_options
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: all allotted]")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
@console.overwrite_option
@console.json_option
@console.quiet_option
def design(slices: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    """Choose a mask by information gain, from the fully sampled scans in INPUTS.

    It chooses phase-encoding lines for 2-D data, points of the (z, y) plane for 3-D data, and
    shots of a non-Cartesian scan. Each contrast of a scan gets a mask of its own.

    \b
    Examples:
      mrisbl design subject1.h5 subject2.h5 --acceleration 5 -o mask.npy
      mrisbl design t1.h5 t2.h5 --join 2 -R 6 -o masks.npy
      mrisbl design undersampled.h5 --next 8 -o more.npy
    """
    if (options["acceleration"] is None) == (options["next"] is None):
        raise click.UsageError("give either --acceleration R or --next N")
    if options["next"] and options["calibration"]:
        raise click.UsageError("--calibration belongs to --acceleration; --next adds no centre")

    from mrisbl.run.units import parse_slices
    from mrisbl.tools.design.job import DesignJob, run_design

    job = DesignJob(slices=None if slices is None else parse_slices(slices), **options)
    note = console.notes(quiet)
    with console.progress("designing", quiet) as progress:
        record = run_design(job, note, progress)
    counts = ", ".join(map(str, record["chosen"]))
    note(
        f"{counts} {record['candidates']}; acceleration {record['acceleration']:.2f}; "
        f"{record['seconds']:.1f} s"
    )
    if errors := record["error_percent"]:
        listed = ", ".join(f"{name} {error:.2f}%" for name, error in errors.items())
        note(f"error on a slice that the design used: {listed}")
    if job.next and record["candidates"] == "lines" and len(record["chosen"]) == 1:
        lines = ", ".join(str(row["y"]) for row in record["order"][:LISTED])
        note(f"next, counting from 0: {lines}{', ...' * (job.next > LISTED)}")
    note(f"the order is in {record['order_path']}, the plot in {record['plot_path']}")
    if as_json:
        console.print_json(record)
    else:
        click.echo(job.output)
