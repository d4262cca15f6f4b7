"""`counterd reference`: the applications that jobs are compared with."""

from pathlib import Path

import click

from counterd.cli.output import json_option, print_json


@click.group()
def command() -> None:
    """Teach counterd your own applications, so that it recognises them.

    \b
    Example:
      counterd reference add solver job.db
    """


@command.command()
@click.argument("name")
@click.argument("paths", metavar="JOB...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--title", default="", help="A few words to show beside the name.")
def add(name: str, paths: tuple[Path, ...], title: str) -> None:
    """Remember these jobs as runs of NAME. Add one for each build and each kind of input.

    \b
    Example:
      counterd reference add solver small.db large.db --title 'ocean model'
    """
    from counterd.base.words import plural
    from counterd.studies.calibration.references import add_reference

    click.echo(f"{name} is now known from {plural(len(add_reference(name, paths, title)), 'run')}")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Forget one of your references.

    \b
    Example:
      counterd reference remove solver
    """
    from counterd.store.references import remove_reference

    remove_reference(name)


@command.command("list")
@json_option
def list_references(as_json: bool) -> None:
    """List your references and those that come with counterd.

    \b
    Example:
      counterd reference list
    """
    from collections import Counter

    from counterd.classifiers.core.resemblance import shipped
    from counterd.report.text import table
    from counterd.store.references import own_references

    sources = {"yours": own_references(), "shipped": shipped()}
    counts = Counter((each.name, each.title, key) for key in sources for each in sources[key])
    header, rows = ("name", "title", "source", "profiles"), [(*k, n) for k, n in counts.items()]
    if as_json:
        print_json({"references": [dict(zip(header, row, strict=True)) for row in rows]})
    else:
        click.echo(table([name.capitalize() for name in header], rows))
