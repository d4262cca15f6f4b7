"""What every reporting command shares: `--json` and warnings."""

import json
from collections.abc import Iterable, Mapping

import click

from counterd.base.escapes import terminal_safe
from counterd.base.plain import plain

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Add the evidence, phases and what was not measured."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def print_json(document: object, long_lists: Mapping[str, Iterable[str]] | None = None) -> None:
    """`long_lists` are further keys of an object. Each list comes in pieces of ready JSON."""
    text = json.dumps(plain(document), indent=2, allow_nan=False)
    if long_lists:
        click.echo("{")
        for key, pieces in long_lists.items():
            click.echo(f"  {json.dumps(key)}: [", nl=False)
            for number, piece in enumerate(pieces):
                click.echo(f"{',' if number else ''}\n    {piece}", nl=False)
            click.echo("\n  ],")
        text = text.removeprefix("{\n")
    click.echo(text)


def print_json_lines(key: str, items: Iterable[object]) -> None:
    """One document with an item on each line, since indenting makes Python's encoder slow."""
    lines = (json.dumps(plain(item), allow_nan=False) for item in items)
    click.echo(f"{{{json.dumps(key)}: [\n" + ",\n".join(lines) + "\n]}")


def warn(message: str) -> None:
    click.echo(f"counterd: {terminal_safe(message)}", err=True)


def warn_skipped(problem: str) -> None:
    warn(f"skipped: {problem}")
