from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from mrisbl.cli.console import json_option, memory_option, print_json
from mrisbl.cli.input_options import input_options
from mrisbl.formats.options import ReadOptions


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@input_options
@memory_option
@json_option
def info(
    inputs: tuple[Path, ...], read_options: ReadOptions, memory: int | None, as_json: bool
) -> None:
    """Say how a k-space file is understood, and how much memory reconstructing it needs.

    \b
    Example:
      mrisbl info scan.mat --axes y,x,coil
    """
    from mrisbl.formats.inputs import open_with_preview
    from mrisbl.formats.summary import summarise
    from mrisbl.mri.settings import Settings
    from mrisbl.run.plan import Plan
    from mrisbl.run.resources import allotted_cores, estimate
    from mrisbl.run.units import chosen_units

    scan, preview = open_with_preview(inputs, read_options)
    summary = summarise(scan, preview)
    del preview  # it would count as memory in use
    plan = Plan(scan, chosen_units(scan, None), Settings())
    cost = estimate(plan, allotted_cores(), memory)
    summary |= {"units": len(plan.units), "estimate": asdict(cost) | {"fits": cost.fits}}
    if as_json:
        print_json(summary)
    else:
        for label, text in _lines(summary, f"{plan}: {cost}"):
            click.echo(f"{label:<10}{text}")


def _lines(summary: dict[str, Any], cost: str) -> list[tuple[str, str]]:
    noise, voxel = summary["noise_std"], summary["voxel_size_mm"]
    lines = [
        ("format", summary["format"]),
        ("axes", ", ".join(f"{axis} {size}" for axis, size in summary["axes"].items())),
        ("image", " × ".join(map(str, summary["image_shape"]))),
        *(("sampling", _sampling(contrast)) for contrast in summary["sampling"]),
        ("noise", ", ".join(f"{std:.3g}" for std in noise) if noise else "to be estimated"),
        ("voxel", " × ".join(f"{n:.4g}" for n in voxel) + " mm (x, y, z)" if voxel else "unknown"),
    ]
    rows = (summary["affine"] or [])[:3]
    lines += [("affine", "".join(f"{value:10.3f}" for value in row)) for row in rows]
    lines += [("affine", "unknown")] * (not rows)
    lines.append(("cost", cost + ", so it does not fit" * (not summary["estimate"]["fits"])))
    lines += [("note", "coil maps come from a calibration scan")] * summary["separate_calibration"]
    return lines + [("note", note) for note in summary["notes"]]


def _sampling(contrast: dict[str, Any]) -> str:
    if not contrast["samples"]:
        return "nothing measured"
    text = f"R = {contrast['acceleration']:.2f}"
    text += f", {contrast['acceleration_without_padding']:.2f} without padding"
    return text + f", up to {contrast['most_averages']} averages" * (contrast["most_averages"] > 1)
