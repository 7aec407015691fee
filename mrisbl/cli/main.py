"""The `mrisbl` command: finds its subcommands and turns failures into exit codes."""

import importlib
import pkgutil
from typing import Any

import click

from mrisbl import __version__
from mrisbl.cli import commands
from mrisbl.errors import MrisblError, UsageError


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
        except MrisblError as error:
            message, code = str(error), error.exit_code
        except MemoryError:
            message, code = (
                "ran out of memory; allow more, or lower --threads",
                UsageError.exit_code,
            )
        except OSError as error:
            if not error.filename:
                raise
            message = f"{error.filename}: {error.strerror}; check the path"
            code = UsageError.exit_code
        except click.UsageError as error:
            message, code = error.format_message(), UsageError.exit_code
        click.echo(f"mrisbl: {' '.join(message.splitlines())}", err=True)
        raise click.exceptions.Exit(code)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Reconstruct MRI from undersampled k-space, with error bars and no weight to tune."""
