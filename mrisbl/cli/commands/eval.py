"""mrisbl eval: error and coverage against a reference."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mrisbl.cli import console
from mrisbl.cli.input_options import axes_option, file_option, input_options
from mrisbl.formats.options import ReadOptions

if TYPE_CHECKING:
    from mrisbl.report.scores import Score
    from mrisbl.tools.evaluation.evaluate import Evaluation


def parse_scale(ctx: click.Context, param: click.Parameter, text: str | None) -> float | str | None:
    from mrisbl.formats.limits import MAX_VALUE

    if text is None or text == "fit":
        return text
    if not 1 / MAX_VALUE < (factor := click.FLOAT(text, param, ctx)) < MAX_VALUE:
        raise click.BadParameter("give fit, or a positive factor")
    return factor


@click.command()
@click.argument("result", type=click.Path(path_type=Path))
@file_option(
    "--reference",
    "references",
    required=True,
    multiple=True,
    help="Full k-space, an image or another result; repeat it for contrasts in several files.",
)
@click.option(
    "--reference-is", type=click.Choice(["kspace", "image"]), help="For a file that does not say."
)
@click.option(
    "--combine",
    type=click.Choice(["adaptive", "rss"]),
    default="adaptive",
    show_default=True,
    help="How the reference's coils are combined.",
)
@click.option(
    "--reference-noise",
    type=float,
    metavar="STD",
    help="Of a complex sample.  [default: estimated, with several coils]",
)
@axes_option("--image-axes", help="The axes of another tool's image, such as x,y,slice.")
@click.option(
    "--slices", metavar="LIST", help="The reference's slices that such an image holds, as 2,5-9."
)
@axes_option("--flip", help="Axes along which to mirror the image, or none.")
@click.option(
    "--scale", callback=parse_scale, metavar="fit|FACTOR", help="Multiply the image first."
)
@click.option("--crop", is_flag=True, help="Compare the central part that both grids have.")
@file_option("-o", "--picture", help="Draw the error beside the error bar, as a .png file.")
@console.overwrite_option
@console.json_option
@input_options
def eval(
    result: Path,
    references: tuple[Path, ...],
    reference_is: str | None,
    combine: str,
    reference_noise: float | None,
    image_axes: str | None,
    slices: str | None,
    flip: str | None,
    scale: float | str | None,
    crop: bool,
    picture: Path | None,
    overwrite: bool,
    as_json: bool,
    read_options: ReadOptions,
) -> None:
    """Score RESULT, or any tool's image, against a reference.

    The options from --mask on describe the reference, as they do the input of `recon`.

    \b
    Examples:
      mrisbl eval kspace_recon --reference kspace.h5 -o error.png
      mrisbl eval pics.cfl --reference full.cfl --scale fit
    """
    from mrisbl.formats.files import check_writable
    from mrisbl.formats.limits import MAX_VALUE
    from mrisbl.run.units import parse_slices
    from mrisbl.tools.evaluation.evaluate import Adjustments, evaluate, failure_remarks
    from mrisbl.tools.evaluation.images import open_images
    from mrisbl.tools.evaluation.references import open_reference

    if reference_noise is not None and not 0 <= reference_noise < MAX_VALUE:
        raise click.UsageError("--reference-noise is a standard deviation: finite, and 0 or more")
    if picture:
        if picture.suffix.lower() != ".png":
            raise click.UsageError(f"{picture}: the picture is a PNG; end its name in .png")
        check_writable(picture, overwrite)
    images = open_images(result, image_axes, "--image-axes")
    reference = open_reference(references, read_options, reference_is, combine)
    numbers = parse_slices(slices) if slices else None
    adjustments = Adjustments(numbers, crop, flip, scale, reference_noise)
    evaluation = evaluate(images, reference, adjustments, picture)
    failed = failure_remarks(evaluation.failures, evaluation.reference_failures)
    if as_json:
        console.print_json(evaluation)
        for line in failed:
            console.note(line)
    else:
        click.echo("\n".join([*_table(evaluation), "", *failed, *_remarks(evaluation)]))


def _table(evaluation: Evaluation) -> list[str]:
    rows = {f"contrast {number}": score for number, score in enumerate(evaluation.contrasts)}
    rows = {**rows, "all": evaluation.overall} if len(rows) > 1 else {"image": evaluation.overall}
    if evaluation.ceiling:
        rows["ceiling"] = evaluation.ceiling
    groups = ["inside the object", "whole image"]
    columns = ["NRMSE %", "PSNR dB", "SSIM"] * 2
    if evaluation.overall.error_bars:
        groups.append("error bars in the object")
        columns += ["in 50%", "in 95%", "spread", "tracking"]
    return [
        " " * 14 + "".join(f"{group:27}" for group in groups).rstrip(),
        _line("", columns),
        *(_line(name, _cells(score)) for name, score in rows.items()),
    ]


def _cells(score: Score) -> list[str]:
    cells = []
    for part in (score.object, score.whole):
        cells += [f"{part.nrmse_percent:.2f}", f"{part.psnr_db:.2f}", f"{part.ssim:.4f}"]
    if bars := score.error_bars:
        cells += [f"{bars.coverage50_percent:.1f}", f"{bars.coverage95_percent:.1f}"]
        cells += [f"{bars.spread:.2f}", f"{bars.tracking:.2f}"]
    return cells


def _line(name: str, cells: list[str]) -> str:
    return f"{name:12}" + "".join(f" {cell:>8}" for cell in cells)


def _remarks(evaluation: Evaluation) -> list[str]:
    def listed(values: list[float]) -> str:
        return ", ".join(f"{value:.4g}" for value in values)

    remarks = [f"Reference: {evaluation.reference}."]
    if evaluation.ceiling:
        other = "adaptively" if evaluation.combination == "rss" else "by root sum of squares"
        remarks.append(
            f"Ceiling: the score of the fully sampled data, with the coils combined {other}. "
            "A method that combines them so cannot be expected to score better."
        )
    if set(evaluation.scales) == {1}:
        remarks.append(f"Scale: unchanged; {listed(evaluation.best_scales)} would fit best.")
    else:
        remarks.append(f"Scale: the image was multiplied by {listed(evaluation.scales)}.")
    if noise := evaluation.reference_noise_std:
        remarks.append(f"Coverage allows for noise of {listed(noise)} in the reference.")
    elif evaluation.overall.error_bars:
        remarks.append("Coverage takes the reference as exact; --reference-noise gives its noise.")
    return remarks
