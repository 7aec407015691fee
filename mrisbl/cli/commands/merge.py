"""mrisbl merge: the result of a sharded run."""

from pathlib import Path

import click

from mrisbl.cli import console
from mrisbl.cli.job_report import report
from mrisbl.cli.process import stoppable


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@console.json_option
@console.quiet_option
def merge(folder: Path, as_json: bool, quiet: bool) -> None:
    """Check that every shard of the run in DIR has finished, and write its result.

    \b
    Example:
      mrisbl recon kspace.h5 -o out --shard 0/2
      mrisbl recon kspace.h5 -o out --shard 1/2
      mrisbl merge out
    """
    with stoppable("merge again"):
        from mrisbl.run.pipeline import merge_shards

        report(folder, merge_shards(folder), as_json, quiet)
