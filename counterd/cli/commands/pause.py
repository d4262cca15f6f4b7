from pathlib import Path

import click

from counterd.cli.output import json_option, print_json
from counterd.cli.service_options import ask_daemon, service_options


@click.command("pause")
@click.option("--job", metavar="ID", help="[default: the job you are in, else all of yours]")
@click.option("--node", is_flag=True, help="Every job, and the sockets' events. Root's default.")
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Until it expires. [default: 60]"
)
@service_options
@json_option
def command(
    job: str | None,
    node: bool,
    minutes: float | None,
    config: Path | None,
    state_dir: Path | None,
    as_json: bool,
) -> None:
    """Have the daemon leave the hardware counters to your own profiler.

    \b
    Example:
      counterd pause --minutes 20; perf stat ./solver; counterd resume
    """
    from counterd.service.view import pause_text

    seconds = minutes and minutes * 60
    answer = ask_daemon(config, state_dir, do="pause", job=job, node=node, seconds=seconds)
    if as_json:
        print_json(answer)
    else:
        click.echo(pause_text(answer))
