"""The `counterd` command: finds the subcommand, loads only that, and turns errors into one line."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from counterd.base.errors import CounterdError, internal_error
from counterd.base.escapes import terminal_safe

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

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_in_one_line():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_in_one_line():
            return super().invoke(ctx)


@contextmanager
def _errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        lines = error.message.split("\n")  # a usage error may quote an argument
        error.message = "\n".join(map(terminal_safe, lines))  # type: ignore[misc]
        raise
    except (click.exceptions.Exit, click.Abort, BrokenPipeError):  # click ends these quietly
        raise
    except (CounterdError, OSError, MemoryError) as error:
        raise click.ClickException(terminal_safe(_cause(error))) from error
    except ModuleNotFoundError as error:
        package = (error.name or "counterd").partition(".")[0]
        lacking = (
            f"this needs {package}, which is not installed; use a node that has all of counterd,"
            " such as a login node, or add it with `pip install .` in counterd's source"
        )
        raise click.ClickException(
            internal_error(error) if package == "counterd" else lacking
        ) from error
    except Exception as error:
        raise click.ClickException(internal_error(error)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; allow it more, or give it less at a time"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="counterd", prog_name="counterd")
def main() -> None:
    """Measure a job and learn what limits it.

    \b
    Example:
      counterd run -o job.db -- ./solver input.dat
      counterd classify job.db
    """
