"""mrisbl batch: a cohort."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mrisbl.cli import console
from mrisbl.cli.job_options import job_options, make_job
from mrisbl.cli.process import stoppable
from mrisbl.errors import MrisblError


@click.command()
@click.argument("table", type=click.Path(path_type=Path))
@job_options
def batch(table: Path, as_json: bool, quiet: bool, **options: Any) -> None:
    """Reconstruct every scan of TABLE. A bad one is reported, and the rest go on.

    TABLE is CSV or TSV with the columns input (or input1, input2... for joint contrasts), mask and
    output. Its paths count from its own folder. Options hold for all scans; --shard picks rows.

    \b
    Examples:
      mrisbl batch cohort.csv --resume
      mrisbl batch cohort.csv --resume --shard 3/50
    """
    with stoppable("add --resume to continue"):
        from mrisbl.run.batch import run_batch
        from mrisbl.run.cohort import read_cohort
        from mrisbl.run.units import share_of
        from mrisbl.run.workers import allotted_cores

        common = make_job([], Path(), **options)
        jobs = share_of(read_cohort(table, replace(common, shard=None)), common.shard)
        if common.scheduler:
            from mrisbl.run.remote import connected

            with connected(common.scheduler):
                pass  # or else each scan would wait for it in vain
        errors: dict[Path, MrisblError] = {}
        outcomes = run_batch(jobs, common.threads or allotted_cores(), common.memory)
        for number, (job, error) in enumerate(outcomes, 1):
            if error:
                errors[job.output] = error
                console.note(f"{number}/{len(jobs)} failed: {' '.join(str(error).splitlines())}")
            elif not quiet:
                console.note(f"{number}/{len(jobs)} finished: {job.output}")
            if not error and not as_json:
                click.echo(console.path_text(job.output))
    if as_json:
        finished = [str(job.output) for job in jobs if job.output not in errors]
        failed = [
            {"path": str(job.output), "cause": str(error), "exit_code": error.exit_code}
            for job in jobs
            if (error := errors.get(job.output))
        ]
        console.print_json({"finished": finished, "failed": failed})
    if errors:
        worst = max(errors.values(), key=lambda error: error.exit_code)
        raise type(worst)(f"{table}: {len(errors)} of {len(jobs)} scans failed, as named above")
