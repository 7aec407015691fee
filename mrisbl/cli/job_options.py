"""The options that `recon` and `batch` share, and the job that they describe."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import file_option, input_options
from mrisbl.errors import UsageError

if TYPE_CHECKING:
    from mrisbl.run.request import Job


SAVED_DRAWS = 32


def _shard(ctx: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)) or int(match[1]) >= int(match[2]):
        raise click.BadParameter(f"give I/N with I from 0 to N-1, such as 0/4, not {text!r}")
    return int(match[1]), int(match[2])


def _address(ctx: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d+", text):
        raise click.BadParameter(f"give an address such as tcp://HOST:8786, not {text!r}")
    return text


OPTIONS = (
    input_options,
    click.option(
        "--noise",
        metavar="STD|FILE",
        help="Thermal noise of a complex sample, or a file of noise samples or their covariance."
        "  [default: learned]",
    ),
    click.option("--slices", metavar="LIST", help="Such as 0 or 2,5-9.  [default: all]"),
    file_option("--config", help="Settings in TOML; options override them."),
    click.option(
        "--preset", metavar="NAME", help="default, paper (CoFEM as published) or differences."
    ),
    click.option(
        "--method", metavar="NAME", help="cofem (the default), vb, map, sense or zero-filled."
    ),
    click.option(
        "--prior", metavar="NAME", help="pooled (the default), orthogonal or differences."
    ),
    click.option("--real", is_flag=True, default=None, help="The images have no phase."),
    click.option(
        "--scale",
        type=float,
        help="Of vb's and map's potentials, as a share of the zero-filled image's RMS; try 0.1."
        "  [default: learned]",
    ),
    click.option("--wavelet", metavar="NAME", help="An orthogonal family.  [default: haar]"),
    click.option("--independent", is_flag=True, default=None, help="Solve each contrast alone."),
    click.option("--draws", type=int, metavar="N", help="More give a sharper variance map."),
    click.option("--seed", type=int, metavar="N", help="[default: 0]"),
    click.option("--device", metavar="NAME", help="cpu (the default) or cuda."),
    click.option(
        "--threads",
        type=click.IntRange(1),
        metavar="N",
        help="Worker processes.  [default: all allotted cores]",
    ),
    console.memory_option,
    click.option(
        "--export",
        "exports",
        multiple=True,
        type=click.Choice(["cfl", "fastmri", "dicom"]),
        help="Also write the result in this form.",
    ),
    click.option("--save-maps", is_flag=True, help="Keep the coil maps in recon.h5."),
    click.option(
        "--save-draws",
        is_flag=True,
        help=f"Keep posterior draws, which `mrisbl roi` needs; {SAVED_DRAWS} unless --draws says.",
    ),
    click.option("--resume", is_flag=True, help="Continue an unfinished run, if there is one."),
    click.option("--shard", callback=_shard, metavar="I/N", help="Do only share I of N, from 0."),
    click.option(
        "--scheduler", callback=_address, metavar="ADDRESS", help="Solve on this Dask cluster."
    ),
    console.overwrite_option,
    console.json_option,
    console.quiet_option,
)


def job_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def make_job(inputs: Sequence[Path], output: Path, config: Path | None, **options: Any) -> "Job":
    """Options that are no field of a Job are settings."""
    from mrisbl.run.config import load_settings
    from mrisbl.run.request import Job, parse_noise
    from mrisbl.run.units import parse_slices

    own = {name: value for name, value in options.items() if name in Job.__dataclass_fields__}
    settings = {name: value for name, value in options.items() if name not in own}
    for name, parse in (("noise", parse_noise), ("slices", parse_slices)):
        own[name] = None if own[name] is None else parse(own[name])
    chosen = load_settings(config, settings)
    if own["save_draws"] and not chosen.has_posterior:
        raise UsageError(f"{chosen.method} has no posterior to draw from; drop --save-draws")
    if own["save_draws"] and not chosen.draws:
        chosen = load_settings(config, settings | {"draws": SAVED_DRAWS})
    return Job(inputs, output, chosen, **own)
