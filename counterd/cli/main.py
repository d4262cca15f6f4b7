"""The `counterd` command: finds the subcommand, loads only that, and turns errors into one line."""

import errno
import importlib
from pathlib import Path
from typing import Any

import click

from counterd.base.errors import CounterdError

COMMANDS = Path(__file__).with_name("commands")


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        # `import_.py` carries an underscore because `import` is a keyword.
        return sorted(path.stem.rstrip("_") for path in COMMANDS.glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in (cmd_name, f"{cmd_name}_"):
            if module.isidentifier() and module[0] != "_" and (COMMANDS / f"{module}.py").exists():
                command: click.Command = importlib.import_module(
                    f"counterd.cli.commands.{module}"
                ).command
                return command
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CounterdError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:  # click ends quietly when `head` closes the pipe
                raise
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="counterd", prog_name="counterd")
def main() -> None:
    """Measure a job and learn what limits it.

    \b
    Example:
      counterd run -o job.db -- ./solver input.dat
      counterd classify job.db
    """
