from pathlib import Path

import click

from counterd.cli.service_options import service_options


@click.command("daemon")
@service_options
@click.option(
    "--cgroups", multiple=True, metavar="GLOB", help="Each cgroup that matches is a job too."
)
@click.option("--interval", type=float, metavar="SECONDS", help="Between readings. [default: 10]")
@click.option("--events", metavar="LIST", help="Count these, by perf's names or raw codes.")
@click.option("--check", is_flag=True, help="Only check the settings. Exit 1 if they are wrong.")
def command(config: Path | None, check: bool, **options: object) -> None:
    """Record every job on this node, each into a file of its own.

    It finds the jobs of Slurm, OpenPBS and LSF by their cgroups. SIGHUP reloads the settings.
    `counterd setup` installs it as a service.

    \b
    Example:
      counterd daemon --state-dir /var/tmp/counterd --cgroups 'batch.slice/*.scope'
    """
    import logging

    from counterd.base.daemon.config import load_config
    from counterd.service.daemon import Daemon, check_settings

    if check:
        return check_settings(load_config(config, **options))
    logging.basicConfig(format="counterd: %(message)s", level=logging.INFO)
    logging.raiseExceptions = False  # the log may be on the full disk too
    return Daemon(lambda: load_config(config, **options)).run()
