"""What commands print: the result on standard output, all else on standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
quiet_option = click.option("--quiet", is_flag=True, help="Print no progress and no notes.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an earlier result.")

LOG_LINES = 10


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    from mrisbl.run.resources import parse_size

    return None if text is None else parse_size(text)


memory_option = click.option(
    "--memory", callback=_size, metavar="SIZE", help="Such as 8G.  [default: all allotted]"
)


def note(message: str) -> None:
    click.echo(message, err=True)


def notes(quiet: bool) -> Callable[[str], None]:
    """`note`, or silence."""
    return (lambda message: None) if quiet else note


def path_text(path: object) -> str:
    """The same path, in a form that is not taken for a spreadsheet's formula or for an option."""
    return f"./{path}" if str(path).lstrip().startswith(tuple("=+-@")) else str(path)


def print_json(value: Any) -> None:
    import msgspec

    # JSON has no NaN. And msgspec would refuse a path that is not UTF-8, which json escapes.
    plain = json.loads(json.dumps(msgspec.to_builtins(value)), parse_constant=lambda name: None)
    click.echo(json.dumps(plain, separators=(",", ":")))


@contextmanager
def progress(label: str, quiet: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done: a bar on a terminal, else a few lines."""
    if quiet:
        yield lambda fraction: None
    elif sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would keep a run from forking
        layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
        with tqdm(total=1.0, desc=label, bar_format=layout, leave=False) as bar:

            def advance(fraction: float) -> None:
                bar.update(fraction - bar.n)

            yield advance
    else:
        logged, started = 0, time.monotonic()

        def log(fraction: float) -> None:
            nonlocal logged
            if int(fraction * LOG_LINES) > logged:
                logged = int(fraction * LOG_LINES)
                left = (time.monotonic() - started) * (1 - fraction) / fraction
                rest = f"{left / 60:.0f} min" if left > 99 else f"{left:.0f} s"
                note(f"{label} {fraction:.0%}" + f", about {rest} left" * (left >= 1))

        yield log
