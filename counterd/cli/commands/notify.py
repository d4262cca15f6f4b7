from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn, warn_skipped
from counterd.cli.service_options import config_option, fleet_sources


@click.command("notify")
@click.argument("paths", metavar="[JOB]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--since", metavar="WHEN", default="7d", help="As 12h or 2026-03-01. [default: 7d]")
@click.option("--user", metavar="NAME", multiple=True, help="Only to this user.")
@click.option("--send", "sends", is_flag=True, help="Send the messages. Else they are only shown.")
@config_option
@json_option
def command(
    paths: tuple[Path, ...],
    since: str,
    user: tuple[str, ...],
    sends: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Write to the users whose jobs break the site's rules: one message each.

    The rules are in the service's settings. Without JOB it reads the shared folder and sacct.

    \b
    Example:
      counterd notify --since 7d
      counterd notify --since 7d --send
    """
    import time
    from contextlib import nullcontext

    from counterd.base.daemon.config import DEFAULT_CONFIG, load_config
    from counterd.base.errors import CounterdError
    from counterd.base.escapes import terminal_safe
    from counterd.base.words import plural
    from counterd.studies.fleet.messages import messages_for
    from counterd.studies.fleet.sending import SentLog, send
    from counterd.studies.fleet.summary import fleet

    settings, log, sent = load_config(config), SentLog(), []
    if not settings.rules:
        raise CounterdError(f"there are no rules; add [[rules]] to {config or DEFAULT_CONFIG}")
    paths, sacct = (paths, None) if paths else fleet_sources(settings, None)
    found = fleet(paths, since, user=user, sacct=sacct)
    for problem in found.skipped:
        warn_skipped(problem)
    with log.locked() if sends else nullcontext():
        messages = messages_for(found, settings.rules, log.read(), time.time())
        for message in messages if sends else ():
            if refusal := send(message, settings):
                warn(refusal)
            else:
                log.add(message, time.time())
                sent.append(message.user)
    if as_json:
        print_json({"messages": messages, "sent": sent})
    elif sends:
        click.echo(f"Sent {len(sent):,} of {plural(len(messages), 'message')}.")
    else:
        for message in messages:
            click.echo(f"To: {terminal_safe(message.user)}\n{message.text}")
        click.echo(f"{plural(len(messages), 'message')}. Nothing was sent; --send does that.")
    if sends and len(sent) < len(messages):
        raise SystemExit(1)
