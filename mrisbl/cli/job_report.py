"""What a reconstruction prints while it runs, and once it has ended."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mrisbl.cli import console
from mrisbl.errors import VerdictError

if TYPE_CHECKING:
    from mrisbl.run.request import Job


def run_and_report(job: "Job", as_json: bool, quiet: bool) -> None:
    from mrisbl.run.pipeline import run_job

    with console.progress("reconstructing", quiet) as progress:
        record = run_job(job, console.notes(quiet), progress)
    report(job.output, record, as_json, quiet)


def report(output: Path, record: dict[str, Any], as_json: bool, quiet: bool) -> None:
    """Failed units are named even if `quiet`, and give exit code 5 once the result is printed."""
    from mrisbl.formats.exports import failure_notes
    from mrisbl.run.record import failures

    for line in () if quiet else _remarks(record):
        console.note(line)
    for line in (failed := failures(record["units"])):
        console.note(line)
    for line in failure_notes(record.get("files", ())) if failed else ():
        console.note(line)
    if as_json:
        console.print_json({"path": str(output), **record})
    else:
        click.echo(output)
    if failed:
        raise VerdictError(
            f"{output}: {len(failed)} of {len(record['units'])} units failed their checks, "
            "as named above; their images are kept, but do not trust them"
        )


def _remarks(record: dict[str, Any]) -> Iterator[str]:
    from mrisbl.report.summary import self_check_text

    if "shard" in record:
        yield "this shard is stored; once all are, `mrisbl merge` writes the result"
        return
    units = record["units"]
    yield f"acceleration {record['acceleration']:.2f}; {record['seconds']:.1f} s"
    if thermal := record.get("thermal_noise_std") or record["noise_std"]:
        levels = ", ".join(f"{level:.4g}" for level in thermal)
        line = f"thermal noise {levels} ({record['noise_source']})"
        excess = record.get("model_error")
        yield line + (f"; model error {excess:.1%} of the data" if excess else "")
    for name in record.get("corrections", ()):
        found = [unit["corrections"][name] for unit in units if name in unit["corrections"]]
        share = f" (the first of {len(found)} such units of {len(units)})" * (len(units) > 1)
        yield f"corrected: {found[0].rstrip('.')}{share}"
    if record["verdict"] == "unknown":
        yield "the verdict is unknown, as an earlier release solved this without checks"
    if "variance.nii.gz" in record["files"]:
        checks = record["self_check"], record["widening"], record["sampling_error"]
        yield "; ".join(self_check_text(*checks))
    else:
        yield f"{record['settings']['method']} has no posterior, so there are no variance maps"
    if empty := sum(not unit["sampled_fraction"] for unit in units):
        yield f"{empty} of the slices hold no samples, so their mean is 0 and nothing is known"
    if not record["converged"]:
        yield "stopped at the limit of iterations; recon.json shows how much the mean still moved"
    if len(versions := {unit.get("version") for unit in units}) > 1:
        yield f"the units were solved by different releases: {', '.join(sorted(versions))}"
