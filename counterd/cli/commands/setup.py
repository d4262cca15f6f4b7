from pathlib import Path

import click

from counterd.cli.output import json_option, print_json


@click.command("setup")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do nothing.")
@click.option("--undo", is_flag=True, help="Remove what setup installed. Job files stay.")
@click.option("--login", is_flag=True, help="For a login node or the controller: no service.")
@click.option(
    "--uid", type=click.IntRange(1, 2**31), help="Of the user counterd, the same on every node."
)
@click.option(
    "--code-reader/--no-code-reader",
    default=None,
    help="The unit that reads jobs' code. [default: on x86, unless samples are off]",
)
@click.option(
    "--cap-sys-admin/--no-cap-sys-admin",
    default=None,
    help="Let the service count at perf_event_paranoid=3. [default: as before, or no]",
)
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default="/",
    metavar="DIR",
    help="Install into a node image, and start nothing.",
)
@json_option
def command(
    dry_run: bool,
    undo: bool,
    login: bool,
    uid: int | None,
    code_reader: bool | None,
    cap_sys_admin: bool | None,
    root: Path,
    as_json: bool,
) -> None:
    """Install the node service: its units, user, settings, scheduler hooks and the command.

    Run it again after an upgrade, or after changing folders or addresses in the settings. It
    changes no sysctl and none of the scheduler's files.

    \b
    Example:
      sudo counterd setup --dry-run
      sudo counterd setup --uid 961
    """
    from counterd.base.errors import CounterdError
    from counterd.service import install
    from counterd.service.view import setup_text

    root = root.resolve()
    choices = install.Choices(code_reader, cap_sys_admin, uid, is_login_node=login)
    plan = install.plan_undo(root) if undo else install.plan(root, choices)
    if not dry_run:
        plan = plan._replace(notes=[*install.carry_out(plan, root), *plan.notes])
    if as_json:
        print_json({"dry_run": dry_run, **plan._asdict()})
    else:
        click.echo(setup_text(plan.steps(), plan.notes, dry_run=dry_run))
    if plan.refusal:
        raise CounterdError(plan.refusal)
