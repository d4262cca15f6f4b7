"""What every reporting command shares: `--json` and warnings."""

import json

import click

from counterd.base.escapes import terminal_safe
from counterd.base.plain import plain

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def print_json(document: object) -> None:
    click.echo(json.dumps(plain(document), indent=2, allow_nan=False))


def warn(message: str) -> None:
    click.echo(f"counterd: {terminal_safe(message)}", err=True)


def warn_skipped(problem: str) -> None:
    warn(f"skipped: {problem}")
