"""The options of every command that opens k-space."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mrisbl.formats.options import TRAJECTORY_UNITS, ReadOptions

file_option = functools.partial(click.option, type=click.Path(path_type=Path), metavar="FILE")
axes_option = functools.partial(click.option, metavar="AXES")


def parse_matrix(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    from mrisbl.formats.limits import MAX_AXIS

    if text is None:
        return None
    parts = text.lower().replace(",", " ").replace("x", " ").split()
    if len(parts) not in (2, 3) or not all(
        p.isdecimal() and 2 <= float(p) <= MAX_AXIS for p in parts
    ):
        raise click.BadParameter(f"give NY,NX or NZ,NY,NX, each from 2 to {MAX_AXIS}, not {text!r}")
    return tuple(map(int, parts))


OPTIONS = (
    file_option("--mask", help="Samples to use; FILE:NAME picks one array.  [default: non-zero]"),
    file_option("--maps", help="Coil sensitivities; FILE:NAME picks one array."),
    file_option("--noise-scan", help="An ISMRMRD or Siemens file with the input's noise scan."),
    click.option(
        "--repeats",
        type=click.Choice(["averages", "contrasts"]),
        help="What raw lines with identical counters are.",
    ),
    axes_option("--axes", help="The stored array's axes, such as coil,y,x."),
    click.option("--dataset", metavar="NAME", help="The k-space array, in a file of several."),
    click.option("--readout-transformed", is_flag=True, help="The x axis is in image space."),
    click.option("--coil-images", is_flag=True, help="The input holds images, not k-space."),
    axes_option("--centre-in-corner", help="Axes whose k-space centre is at index 0, or none."),
    axes_option("--mask-centre-in-corner", help="The same for the mask."),
    axes_option("--origin-in-corner", help="Axes whose image is shifted by half its width."),
    file_option("--imaginary", help="The imaginary part, when the input is the real part."),
    file_option("--phase", help="The phase, when the input is the magnitude."),
    click.option(
        "--phase-range",
        type=(float, float),
        metavar="LOW HIGH",
        help="The stored values that mean -pi and pi.",
    ),
    file_option("--trajectory", help="Non-Cartesian (shot, sample, axis); FILE:NAME picks one."),
    click.option("--trajectory-units", type=click.Choice(TRAJECTORY_UNITS)),
    click.option(
        "--matrix", callback=parse_matrix, metavar="[NZ,]NY,NX", help="The trajectory's image."
    ),
)


def input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to the command as one argument, `read_options`."""

    @functools.wraps(command)
    def gather(*arguments: Any, **values: Any) -> Any:
        chosen = {field.name: values.pop(field.name) for field in dataclasses.fields(ReadOptions)}
        return command(*arguments, read_options=ReadOptions(**chosen), **values)

    decorated: Callable[..., Any] = gather
    for option in reversed(OPTIONS):
        decorated = option(decorated)
    return decorated


def read_parameters() -> list[click.Parameter]:
    """The same options, for commands that are put together at run time."""
    return click.command()(input_options(lambda: None)).params
