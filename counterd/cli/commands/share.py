from pathlib import Path

import click

from counterd.cli.output import json_option, print_json
from counterd.cli.service_options import publish_folder, service_options


@click.command("share")
@service_options
@json_option
def command(config: Path | None, state_dir: Path | None, as_json: bool) -> None:
    """Give the files in the shared folder the readers that the settings name now.

    Run it as the user counterd, after an upgrade or a change of `staff_group`.

    \b
    Example:
      sudo -u counterd counterd share
    """
    from counterd.base.daemon.config import load_config
    from counterd.base.words import plural
    from counterd.service.pruning import renew_access
    from counterd.service.publishing import Audience

    settings = load_config(config, state_dir=state_dir)
    audience = Audience.named(settings.staff_group, settings.summary_user)
    files = renew_access(publish_folder(settings), audience)
    if as_json:
        print_json({"files": files})
    else:
        click.echo(f"Set the readers of {plural(files, 'job file')}.")
