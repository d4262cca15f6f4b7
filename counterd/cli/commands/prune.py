from pathlib import Path

import click

from counterd.cli.output import json_option, print_json
from counterd.cli.service_options import publish_folder, service_options


@click.command("prune")
@click.option("--older-than", metavar="WHEN", required=True, help="As 365d or 2026-03-01.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@service_options
@json_option
def command(
    older_than: str, dry_run: bool, config: Path | None, state_dir: Path | None, as_json: bool
) -> None:
    """Remove old jobs from the shared folder. Run it as the user counterd.

    \b
    Example:
      sudo -u counterd counterd prune --older-than 365d --dry-run
    """
    import time

    from counterd.base.daemon.config import load_config
    from counterd.base.periods import unix_time
    from counterd.base.words import plural, size
    from counterd.service.pruning import prune

    oldest = unix_time("--older-than", older_than, time.time())
    folder = publish_folder(load_config(config, state_dir=state_dir))
    pruned = prune(folder, oldest, dry_run=dry_run)
    if as_json:
        print_json({"dry_run": dry_run, **pruned._asdict()})
    else:
        did = "Would remove" if dry_run else "Removed"
        click.echo(
            f"{did} {plural(pruned.files, 'job file')}, {size(pruned.bytes)}, from {folder}."
        )
