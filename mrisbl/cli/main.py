"""The `mrisbl` command: finds its subcommands and turns failures into exit codes."""

import importlib
import pkgutil
import sys
from typing import Any

import click

from mrisbl import __version__
from mrisbl.cli import commands
from mrisbl.errors import MrisblError, UsageError, machine_faults


class Commands(click.Group):
    """Each module of `commands` defines the command of its own name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(importlib.import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise UsageError(error.format_message()) from error

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with machine_faults("try again"):
                return super().main(*args, **kwargs)
        except MrisblError as error:
            click.echo(f"mrisbl: {' '.join(str(error).splitlines())}", err=True)
            sys.exit(error.exit_code)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Reconstruct MRI from undersampled k-space, with error bars and no weight to tune."""
