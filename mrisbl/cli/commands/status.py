"""mrisbl status: what is finished, partial or failed."""

import csv
import io
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mrisbl.cli import console

if TYPE_CHECKING:
    from mrisbl.run.status import Status

COLUMNS = (
    "path",
    "state",
    "done",
    "units",
    "noise_std",
    "converged",
    "self_check",
    "cause",
    "verdict",
)


@click.command()
@click.argument(
    "places", nargs=-1, required=True, metavar="DIR|TABLE...", type=click.Path(path_type=Path)
)
@console.json_option
@console.quiet_option
def status(places: tuple[Path, ...], as_json: bool, quiet: bool) -> None:
    """List each output folder, or each scan of a cohort's table, as tab-separated text.

    A finished scan's verdict is passed, or failed if any of its units failed a check.
    self_check is how far held-out samples missed, in predicted variances; 1 is ideal.

    \b
    Examples:
      mrisbl status results/*
      mrisbl status cohort.csv --json
    """
    from mrisbl.run.cohort import read_cohort
    from mrisbl.run.request import Job
    from mrisbl.run.status import folder_status

    folders: list[Path] = []
    for place in places:
        jobs = read_cohort(place, Job([], Path())) if place.is_file() else [Job([], place)]
        folders += [job.output for job in jobs]
    scans = [folder_status(folder) for folder in folders]
    counts = Counter(scan.state for scan in scans)
    if as_json:
        console.print_json({"counts": counts, "scans": scans})
        return
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows([COLUMNS, *map(_row, scans)])
    click.echo(text.getvalue(), nl=False)
    if not quiet:
        console.note(", ".join(f"{count} {state}" for state, count in counts.items()))


def _row(scan: "Status") -> list[object]:
    return [
        console.path_text(scan.path),
        scan.state,
        scan.units_done,
        scan.units,
        " ".join(f"{level:.4g}" for level in scan.noise_std),
        {True: "yes", False: "no", None: ""}[scan.converged],
        scan.self_check and f"{scan.self_check:.3g}",
        console.path_text(scan.cause),  # it may start with a path
        scan.verdict,
    ]
