"""mrisbl recon: the mean image and its error bars."""

from pathlib import Path
from typing import Any

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import file_option, input_options
from mrisbl.errors import UsageError
from mrisbl.formats.options import ReadOptions

SAVED_DRAWS = 32


def _noise(
    context: click.Context, option: click.Parameter, text: str | None
) -> float | Path | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return Path(str(text))


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="[default: <input stem>_recon]",
)
@input_options
@click.option(
    "--noise",
    callback=_noise,
    metavar="STD|FILE",
    help="Of a complex sample, or a file of noise samples or their covariance.  [default: learned]",
)
@click.option("--slices", metavar="LIST", help="Such as 0 or 2,5-9.  [default: all]")
@file_option("--config", help="Settings in TOML; options override them.")
@click.option(
    "--preset", metavar="NAME", help="default, paper (CoFEM as published) or differences."
)
@click.option(
    "--method", metavar="NAME", help="cofem (the default), vb, map, sense or zero-filled."
)
@click.option("--prior", metavar="NAME", help="pooled (the default), orthogonal or differences.")
@click.option("--real", is_flag=True, default=None, help="The images have no phase.")
@click.option(
    "--scale",
    type=float,
    help="Of vb's and map's potentials, as a share of the zero-filled image's RMS; try 0.1."
    "  [default: learned]",
)
@click.option("--wavelet", metavar="NAME", help="An orthogonal family.  [default: haar]")
@click.option("--independent", is_flag=True, default=None, help="Solve each contrast alone.")
@click.option("--draws", type=int, metavar="N", help="More give a sharper variance map.")
@click.option("--seed", type=int, metavar="N", help="[default: 0]")
@click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: all allotted]")
@console.memory_option
@click.option(
    "--export",
    "exports",
    multiple=True,
    type=click.Choice(["cfl", "fastmri", "dicom"]),
    help="Also write the result in this form.",
)
@click.option("--save-maps", is_flag=True, help="Keep the coil maps in recon.h5.")
@click.option(
    "--save-draws",
    is_flag=True,
    help=f"Keep the posterior draws, which `mrisbl roi` needs; {SAVED_DRAWS} unless --draws says.",
)
@console.overwrite_option
@console.json_option
@console.quiet_option
def recon(
    inputs: tuple[Path, ...],
    output: Path | None,
    read_options: ReadOptions,
    noise: float | Path | None,
    slices: str | None,
    config: Path | None,
    threads: int | None,
    memory: int | None,
    exports: tuple[str, ...],
    save_maps: bool,
    save_draws: bool,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    **settings: Any,
) -> None:
    """Reconstruct INPUTS, the contrasts of one joint problem, with error bars.

    \b
    Examples:
      mrisbl recon kspace.h5 --mask mask.npy
      mrisbl recon t1.h5 t2.h5 --slices 4-9 -o joint
    """
    from mrisbl.run.config import load_settings
    from mrisbl.run.job import Job
    from mrisbl.run.units import parse_slices

    chosen = load_settings(config, settings)
    if save_draws and not chosen.has_posterior:
        raise UsageError(f"{chosen.method} has no posterior to draw from; drop --save-draws")
    if save_draws and not chosen.draws:
        chosen = load_settings(config, settings | {"draws": SAVED_DRAWS})
    job = Job(
        inputs=inputs,
        output=output or Path(f"{Path(inputs[0].name.removesuffix('.gz')).stem}_recon"),
        settings=chosen,
        read_options=read_options,
        noise=noise,
        slices=None if slices is None else parse_slices(slices),
        exports=exports,
        save_maps=save_maps,
        save_draws=save_draws,
        threads=threads,
        memory=memory,
        overwrite=overwrite,
    )
    run_and_report(job, as_json, quiet)


def run_and_report(job: Any, as_json: bool, quiet: bool) -> None:
    from mrisbl.report.summary import self_check_text
    from mrisbl.run.job import run_job

    note = (lambda message: None) if quiet else console.note
    with console.progress("reconstructing", quiet) as progress:
        record = run_job(job, note, progress)
    note(f"acceleration {record['acceleration']:.2f}; {record['seconds']:.1f} s")
    if record["noise_std"]:
        levels = ", ".join(f"{level:.4g}" for level in record["noise_std"])
        note(f"noise {levels} ({record['noise_source']})")
    if job.settings.has_posterior:
        checks = record["self_check"], record["widening"], record["sampling_error"]
        note("; ".join(self_check_text(*checks)))
    if empty := sum(not unit["sampled_fraction"] for unit in record["units"]):
        note(f"{empty} of the slices hold no samples, so their mean is 0 and nothing is known")
    if not job.settings.has_posterior:
        note(f"{job.settings.method} has no posterior, so there are no variance maps")
    if not record["converged"]:
        note("stopped at the limit of iterations; recon.json shows how much the mean still moved")
    if as_json:
        console.print_json({"path": str(job.output), **record})
    else:
        click.echo(job.output)
