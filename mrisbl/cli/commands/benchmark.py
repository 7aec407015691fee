"""`mrisbl benchmark`: each module of `mrisbl.benchmark.suites` is a subcommand."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mrisbl.benchmark.results import Results, Row, format_rows
from mrisbl.benchmark.suites import load_suite, suite_names
from mrisbl.cli.console import (
    json_option,
    note,
    overwrite_option,
    print_json,
    progress,
    quiet_option,
)
from mrisbl.cli.input_options import read_parameters
from mrisbl.errors import UsageError

Options = dict[str, Any]

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="mrisbl_benchmark",
    show_default=True,
    help="Folder for each suite's JSON and plot.",
)
quick_option = click.option("--quick", is_flag=True, help="Run a small size, in seconds.")


def shared_options(command: Callable[..., Any]) -> Any:
    return output_option(json_option(quiet_option(overwrite_option(command))))


class Suites(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return suite_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in suite_names():
            return None
        return shared_options(quick_option(_bare_command(cmd_name)))


@click.group(cls=Suites, invoke_without_command=True, subcommand_metavar="[SUITE [ARGS]...]")
@shared_options
@click.pass_context
def benchmark(ctx: click.Context, output: Path, as_json: bool, **flags: bool) -> None:
    """Repeat the papers' experiments and the comparisons with other tools.

    Without a suite, it runs a quick size of the main ones, offline, and prints one table.

    \b
    Examples:
      mrisbl benchmark
      mrisbl benchmark dct --quick -o results
    """
    if ctx.invoked_subcommand:
        if any(ctx.get_parameter_source(name) != ParameterSource.DEFAULT for name in ctx.params):
            raise UsageError(f"put the options after the suite's name, {ctx.invoked_subcommand}")
        return
    names = [name for name in suite_names() if getattr(load_suite(name), "OVERVIEW", False)]
    defaults = {name: _bare_command(name).make_context(name, []).params for name in names}
    results, records = _run({n: {"quick": True, **defaults[n]} for n in names}, output, **flags)
    if as_json:
        print_json({"suites": records})
    else:
        click.echo(format_rows(_headlines(results)))


def _bare_command(name: str) -> click.Command:
    suite = load_suite(name)
    wanted = getattr(suite, "READ_OPTIONS", ())
    reading = read_parameters()
    parameters = [*getattr(suite, "PARAMETERS", ()), *(p for p in reading if p.name in wanted)]
    return click.Command(name, None, partial(_run_one, name), parameters, suite.__doc__)


def _run_one(
    name: str, /, output: Path, as_json: bool, quiet: bool, overwrite: bool, **options: Any
) -> None:
    results, records = _run({name: options}, output, quiet, overwrite)
    if as_json:
        print_json(records[name])
        return
    for table in results[name].tables:
        click.echo(f"{table.title}\n{format_rows(table.rows)}\n")
    click.echo(format_rows(_headlines(results)))


def _run(
    requests: dict[str, Options], output: Path, quiet: bool, overwrite: bool
) -> tuple[dict[str, Results], dict[str, Any]]:
    from mrisbl.benchmark.record import result_paths, save_results
    from mrisbl.formats.files import check_writable

    for path in (path for name in requests for path in result_paths(output, name)):
        check_writable(path, overwrite)
    results, records = {}, {}
    for name, options in requests.items():
        with progress(name, quiet) as advance:
            results[name] = load_suite(name).run(progress=advance, **options)
        records[name] = save_results(output, name, options, results[name], overwrite)
    if not quiet:
        note(f"JSON and plots are in {output}")
    return results, records


def _headlines(results: dict[str, Results]) -> list[Row]:
    return [
        {"suite": name, "measure": measure, "value": value}
        for name, found in results.items()
        for measure, value in found.headlines.items()
    ]
