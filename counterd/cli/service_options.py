"""How the commands that talk to the daemon find it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from counterd.base.daemon.config import Config

Command = TypeVar("Command", bound=Callable[..., Any])


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The service's settings. [default: /etc/counterd/counterd.toml]",
)


def service_options(command: Command) -> Command:
    path = click.Path(path_type=Path)
    state = "The daemon's folder. [default: /var/lib/counterd]"
    command = click.option("--state-dir", type=path, metavar="DIR", help=state)(command)
    return config_option(command)


def user_settings(config: Path | None, state_dir: Path | None) -> "Config":
    from counterd.base.daemon.config import load_for_user
    from counterd.cli.output import warn

    return load_for_user(config, state_dir, warn)


def publish_folder(settings: "Config") -> Path:
    if settings.publish_dir is None:
        raise click.UsageError("the settings name no `publish_dir`; give others with --config")
    return settings.publish_dir


def fleet_sources(settings: "Config", sacct: bool | None) -> tuple[tuple[Path, ...], bool]:
    """Where no JOB is named: the site's archive, and whether to ask sacct for all its jobs."""
    from counterd.inputs.sacct.query import has_sacct

    folder = settings.publish_dir or settings.state_dir / "jobs"
    paths = (folder,) if settings.publish_dir or folder.exists() else ()
    sacct = has_sacct() if sacct is None else sacct
    if not (paths or sacct):
        raise click.UsageError("name a JOB; this machine has no archive of the service, nor sacct")
    return paths, sacct


def ask_daemon(config: Path | None, state_dir: Path | None, **request: object) -> dict[str, Any]:
    from counterd.base.daemon.client import ask
    from counterd.base.daemon.config import socket_of

    return ask(socket_of(user_settings(config, state_dir)), request)
