"""The options that choose Dask workers."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from counterd.cli.studies import assignments

if TYPE_CHECKING:
    from counterd.studies.runner.executor import Executor

Command = TypeVar("Command", bound=Callable[..., Any])


def worker_options(command: Command) -> Command:
    slurm = "An option of dask-jobqueue's SLURMCluster, such as cores=8 or queue=short."
    scheduler = "A Dask scheduler, or its scheduler file."
    workers = "Local workers, or Slurm jobs."
    command = click.option("--slurm", multiple=True, metavar="NAME=VALUE", help=slurm)(command)
    command = click.option("--scheduler", metavar="ADDRESS", help=scheduler)(command)
    return click.option("--workers", type=click.IntRange(1, 10_000), help=workers)(command)


def chosen_executor(workers: int | None, scheduler: str | None, slurm: Sequence[str]) -> "Executor":
    from counterd.studies.runner.executor import Executor

    if not slurm:
        return Executor(workers, scheduler=scheduler)
    options = {name.replace("-", "_"): text for name, text in assignments("--slurm", slurm).items()}
    return Executor(workers, scheduler=scheduler, slurm=options)
