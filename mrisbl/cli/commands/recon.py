"""mrisbl recon: the mean image and its error bars."""

from pathlib import Path
from typing import Any

import click

from mrisbl.cli.job_options import job_options, make_job
from mrisbl.cli.job_report import run_and_report
from mrisbl.cli.process import STDIN, stoppable, with_stdin


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="[default: <input stem>_recon]",
)
@job_options
def recon(
    inputs: tuple[Path, ...], output: Path | None, as_json: bool, quiet: bool, **options: Any
) -> None:
    """Reconstruct INPUTS, the contrasts of one joint problem, with error bars.

    An input named - is read from standard input.

    \b
    Examples:
      mrisbl recon kspace.h5 --mask mask.npy
      mrisbl recon t1.h5 t2.h5 --slices 4-9 -o joint
    """
    with stoppable("add --resume to continue"), with_stdin(inputs) as files:
        from mrisbl.run.request import default_output

        output = output or default_output(Path("stdin") if inputs[0] == STDIN else inputs[0])
        run_and_report(make_job(files, output, **options), as_json, quiet)
