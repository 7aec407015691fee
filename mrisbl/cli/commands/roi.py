"""mrisbl roi: each labelled region's mean, with its error bar."""

from pathlib import Path

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import axes_option, file_option

FEW_DRAWS = 8


@click.command()
@click.argument("result", type=click.Path(path_type=Path))
@file_option(
    "--labels", required=True, help="A whole number for each pixel, 0 for none; or FILE:NAME."
)
@axes_option("--axes", help="The labels' stored axes, such as slice,y,x. Overrides their affine.")
@file_option("--names", help="Text with a label and its name on each line.")
@file_option("-o", "--output", help="Write the table to a .csv or .json file.")
@console.overwrite_option
@console.json_option
@console.quiet_option
def roi(
    result: Path,
    labels: Path,
    axes: str | None,
    names: Path | None,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Give each region's mean magnitude, its error bar and its 95% interval, as CSV.

    RESULT comes from `mrisbl recon --save-draws`. A region may span slices; each contrast, frame
    and repetition has a row of its own.

    \b
    Examples:
      mrisbl roi kspace_recon --labels lesions.nii.gz
      mrisbl roi kspace_recon --labels atlas.npy --axes slice,y,x --names atlas.csv -o means.csv
    """
    import msgspec

    from mrisbl.formats.files import atomic_write, check_writable
    from mrisbl.report.summary import failure_lines
    from mrisbl.tools.roi.labels import read_labels
    from mrisbl.tools.roi.measure import (
        draw_count,
        labelled_failures,
        measure_regions,
        open_with_draws,
    )
    from mrisbl.tools.roi.text import as_csv, read_names

    if output:
        if output.suffix.lower() not in (".csv", ".json"):
            raise click.UsageError(f"{output}: end the table's name in .csv or .json")
        check_writable(output, overwrite)
    opened, named = open_with_draws(result), read_names(names) if names else {}
    numbers = read_labels(labels, opened, axes)
    rows, failures = measure_regions(opened, numbers, named), labelled_failures(opened, numbers)
    draws = draw_count(opened)
    record = {"draws": draws, "regions": rows, "failures": failures}
    note = console.notes(quiet)
    if draws < FEW_DRAWS:
        note(f"Only {draws} saved draws, so the intervals are wide; see `recon --draws`.")
    for line in failure_lines(failures):
        note(f"Failed: {line}")
    if any(row["mean"] is None for row in rows):
        note("Regions that reach into a failed image, or one without samples, have no figures.")
    if unnamed := [row["label"] for row in rows if row.get("name") == ""]:
        note(f"{names} does not name every label; the first that it lacks is {unnamed[0]}.")
    if output:
        is_csv = output.suffix.lower() == ".csv"
        with atomic_write(output, overwrite) as partial:
            partial.write_bytes(as_csv(rows).encode() if is_csv else msgspec.json.encode(record))
    if as_json:
        console.print_json(record)
    else:
        click.echo(f"{output}\n" if output else as_csv(rows), nl=False)
