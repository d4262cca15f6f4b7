from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn
from counterd.cli.service_options import service_options, user_settings


@click.command("jobs")
@click.option("--since", metavar="WHEN", default="7d", help="As 12h or 2026-03-01. [default: 7d]")
@click.option("--user", metavar="NAME", help="Another user's, for root and the staff.")
@service_options
@json_option
def command(
    since: str, user: str | None, config: Path | None, state_dir: Path | None, as_json: bool
) -> None:
    """List your recent jobs, with the share of each request that was used.

    It takes what the daemon recorded and what sacct knows, and works on a login node.

    \b
    Example:
      counterd jobs
      counterd jobs --since 30d
    """
    import time

    from counterd.base.periods import unix_time
    from counterd.report.job_lists import jobs_text
    from counterd.service.recent import recent_jobs

    start = unix_time("--since", since, time.time())
    verdicts = recent_jobs(user_settings(config, state_dir), user, start, warn)
    if as_json:
        print_json({"jobs": verdicts})
    else:
        click.echo(jobs_text(verdicts) if verdicts else "No job ran in this time; widen --since.")
