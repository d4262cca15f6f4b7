from pathlib import Path

import click

from counterd.cli.output import json_option, print_json
from counterd.cli.service_options import ask_daemon, service_options


@click.command("status")
@service_options
@json_option
def command(config: Path | None, state_dir: Path | None, as_json: bool) -> None:
    """Show your running jobs on this node, and what the daemon costs. Root sees all jobs.

    \b
    Example:
      counterd status
    """
    from counterd.service.view import status_text

    status = ask_daemon(config, state_dir, do="status")
    if as_json:
        print_json(status)
    else:
        click.echo(status_text(status))
