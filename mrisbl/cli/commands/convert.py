from pathlib import Path

import click

from mrisbl.cli.console import json_option, note, overwrite_option, print_json, quiet_option
from mrisbl.cli.input_options import input_options
from mrisbl.errors import UsageError
from mrisbl.formats.options import ReadOptions


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="A .h5, .cfl, .nii, .nii.gz or .npy file.",
)
@input_options
@overwrite_option
@json_option
@quiet_option
def convert(
    inputs: tuple[Path, ...],
    output: Path,
    read_options: ReadOptions,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Rewrite k-space in the format that the suffix names.

    The output holds centred k-space as `recon` would see it. Several inputs become its contrasts.

    \b
    Example:
      mrisbl convert meas.dat -o kspace.h5
    """
    from mrisbl.formats.inputs import open_with_preview
    from mrisbl.formats.writers import output_kind, write_scan

    kind = output_kind(output)
    if read_options.maps:
        raise UsageError("convert writes k-space alone; drop --maps")
    scan, preview = open_with_preview(inputs, read_options)
    write_scan(output, scan, overwrite)
    extras = {
        "the noise scan": scan.noise_covariance is not None,
        "the calibration scan": preview.calibration is not None,
        "the counts of averages": preview.counts.max() > 1,
        "the crop": scan.crop is not None,
        "the geometry": kind != "nifti" and scan.geometry.voxel_size is not None,
    }
    lost = [what for what, present in extras.items() if present and kind != "hdf5"]
    if lost and not quiet:
        note(f"left out, since only .h5 has a place for all: {', '.join(lost)}")
    if kind == "npy" and not quiet:
        note(f"read it with --axes {','.join(scan.sizes)}")
    if as_json:
        print_json({"output": str(output), "axes": scan.data_sizes, "left_out": lost})
    else:
        click.echo(output)
