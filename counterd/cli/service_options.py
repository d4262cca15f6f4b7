"""How the commands that talk to the daemon find it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def service_options(command: Command) -> Command:
    path = click.Path(path_type=Path)
    config = "The service's settings. [default: /etc/counterd/counterd.toml]"
    state = "The daemon's folder. [default: /var/lib/counterd]"
    command = click.option("--state-dir", type=path, metavar="DIR", help=state)(command)
    return click.option("--config", type=path, metavar="FILE", help=config)(command)


def ask_daemon(config: Path | None, state_dir: Path | None, **request: object) -> dict[str, Any]:
    from counterd.base.daemon.client import ask
    from counterd.base.daemon.config import load_config, socket_of

    return ask(socket_of(load_config(config, state_dir=state_dir)), request)
