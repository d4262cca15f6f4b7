from pathlib import Path
from typing import Any

import click

from counterd.base.file_kinds import PAGE
from counterd.base.outputs import check_distinct, check_output
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import confirm_running_again, pairing_options

_FILE = click.Path(dir_okay=False, path_type=Path)
_INTERRUPTED = 130


@click.command("study")
@click.argument("paths", metavar="[JOB]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", type=_FILE, default="study.html", show_default=True, help="The page."
)
@click.option(
    "--state",
    type=_FILE,
    default="study.db",
    show_default=True,
    help="Keeps the runs, so that the same command resumes.",
)
@click.option("--kernel", "kernels", multiple=True, metavar="NAME", help="Of NPB. [default: all]")
@click.option(
    "--per-group",
    type=click.IntRange(1, 10),
    default=2,
    show_default=True,
    help="The jobs that run for each group.",
)
@pairing_options(rounds=6)
@json_option
def command(paths: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Group jobs, and measure each group beside each other.

    With no JOB it studies NPB, and compares the groups with NASA's categories. A JOB is a job file
    or a folder of them. The commands of each group's most typical jobs are run again, dozens of
    times, in the current folder and beside each other.

    \b
    Example:
      counterd study
      counterd study jobs/ -o jobs.html
    """
    from counterd.cli.progress import progress
    from counterd.studies.groups.study import study_groups
    from counterd.studies.groups.view import save_study, study_text

    check_distinct([output, options["state"]])
    page = check_output(output, {".html": PAGE}, paths, private=True)  # as the file of runs is
    if paths:
        confirm_running_again()
    try:
        with progress("Studying") as update:
            found = study_groups(paths, progress=update, **options)
    except KeyboardInterrupt:
        warn(f"stopped; the same command resumes from {options['state']}")
        raise SystemExit(_INTERRUPTED) from None
    save_study(found, page)
    if as_json:
        print_json(found.to_dict() | {"page": output, "file": options["state"]})
    else:
        click.echo(study_text(found))
        warn(f"wrote {output}; the runs are in {options['state']}")
