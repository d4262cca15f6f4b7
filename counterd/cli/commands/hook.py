from contextlib import suppress
from pathlib import Path

import click

from counterd.cli.service_options import service_options
from counterd.service.hooks import HOOKS, run_hook

_PATIENCE_S = 0.6


@click.command("hook", context_settings={"ignore_unknown_options": True})
@click.argument("hook", type=click.Choice(HOOKS))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@service_options
def command(
    hook: str, arguments: tuple[str, ...], config: Path | None, state_dir: Path | None
) -> None:
    """Tell the daemon that a job begins or ends. For the scheduler to run, as root.

    After a job it prints the verdict in one line. It exits 0 within a second, whatever happens.

    \b
    Example:
      counterd hook slurm-epilog | logger -t counterd
    """
    with suppress(Exception):  # a failed hook would drain the node
        from counterd.base.daemon.config import load_for_user, socket_of

        socket = socket_of(load_for_user(config, state_dir, warn=lambda _: None))
        if line := run_hook(socket, _PATIENCE_S, hook, arguments):
            click.echo(line)
