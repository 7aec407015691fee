"""mrisbl batch: a cohort."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mrisbl.cli import console
from mrisbl.cli.job_options import job_options, make_job
from mrisbl.cli.process import stoppable
from mrisbl.errors import VerdictError

if TYPE_CHECKING:
    from mrisbl.run.batch import Outcome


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
        from mrisbl.run.executor import dask_workers
        from mrisbl.run.resources import allotted_cores
        from mrisbl.run.units import share_of

        common = make_job([], Path(), **options)
        jobs = share_of(read_cohort(table, replace(common, shard=None)), common.shard)
        if common.scheduler:
            with dask_workers(common.scheduler, 1):
                pass  # or else each scan would wait for it in vain
        ended = {}
        for outcome in run_batch(jobs, common.threads or allotted_cores(), common.memory):
            ended[outcome.job.output] = outcome
            _announce(outcome, f"{len(ended)}/{len(jobs)}", quiet)
            if not outcome.error and not as_json:
                click.echo(console.path_text(outcome.job.output))
    outcomes = {str(job.output): ended[job.output] for job in jobs}
    errors = {path: outcome.error for path, outcome in outcomes.items() if outcome.error}
    verdicts = {path: outcome.verdict for path, outcome in outcomes.items() if outcome.verdict}
    if as_json:
        failed = [
            {"path": path, "cause": str(error), "exit_code": error.exit_code}
            for path, error in errors.items()
        ]
        console.print_json({"finished": list(verdicts), "failed": failed, "verdicts": verdicts})
    if errors:  # a scan without a result outranks one with a failed unit
        worst = max(errors.values(), key=lambda error: error.exit_code)
        raise type(worst)(f"{table}: {len(errors)} of {len(jobs)} scans failed, as named above")
    if doubtful := list(verdicts.values()).count("failed"):
        raise VerdictError(
            f"{table}: {doubtful} of {len(jobs)} scans failed a check, as named above"
        )


def _announce(outcome: "Outcome", count: str, quiet: bool) -> None:
    if outcome.error:
        console.note(f"{count} failed: {' '.join(str(outcome.error).splitlines())}")
    elif not quiet:
        console.note(f"{count} finished: {outcome.job.output}")
    for failure in outcome.failures:
        console.note(f"{count} failed its checks: {outcome.job.output}: {failure}")
