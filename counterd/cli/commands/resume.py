from pathlib import Path

import click

from counterd.cli.output import json_option, print_json
from counterd.cli.service_options import ask_daemon, service_options


@click.command("resume")
@click.option("--job", metavar="ID", help="[default: the job you are in, else all of yours]")
@click.option("--node", is_flag=True, help="End the node's pause. Root's default.")
@service_options
@json_option
def command(
    job: str | None, node: bool, config: Path | None, state_dir: Path | None, as_json: bool
) -> None:
    """End a pause before it expires.

    \b
    Example:
      counterd resume --job 4242
    """
    from counterd.service.view import pause_text

    answer = ask_daemon(config, state_dir, do="resume", job=job, node=node)
    if as_json:
        print_json(answer)
    else:
        click.echo(pause_text(answer))
