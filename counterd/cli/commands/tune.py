import os
import stat
from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import seconds


@click.command("tune", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--budget",
    type=click.IntRange(3, 100),
    default=12,
    show_default=True,
    metavar="RUNS",
    help="The most runs of the search. Those that confirm the best come on top.",
)
@click.option(
    "--status",
    type=click.IntRange(0, 255),
    default=0,
    metavar="N",
    help="The exit status of a sound run.  [default: 0]",
)
@click.option("--timeout", metavar="TIME", help="For one run, such as 30s or 10m.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the runs in this job file.",
)
@json_option
def command(
    program: tuple[str, ...],
    budget: int,
    status: int,
    timeout: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find settings that make a command faster, with no change to it.

    It tries threads for OpenMP and BLAS, their binding, schedule and wait policy, huge pages and
    malloc's tunables, and prints the lines to export. COMMAND runs many times, so it must be
    safe to repeat.

    \b
    Example:
      counterd tune -- ./solver small.dat
      counterd tune --budget 20 -- sh -c 'python fit.py < data.csv'
    """
    from counterd.base.file_kinds import JOB_FILE
    from counterd.base.outputs import check_output, files_named_in
    from counterd.cli.progress import progress
    from counterd.studies.tune.confirmation import LOOKS
    from counterd.studies.tune.study import tune
    from counterd.studies.tune.view import tuning_text

    limit = seconds("--timeout", timeout) if timeout else None
    if output:
        check_output(output, JOB_FILE, files_named_in(program))
    warn(
        f"this runs {program[0]} several times: up to {budget} to search, and up to "
        f"{2 * LOOKS[-2]} to confirm a gain ({2 * LOOKS[-1]} if it is brief). Each run may "
        "overwrite the files of the last."
    )
    if _is_input_a_file():
        warn("the runs get no standard input; to give them a file, use sh -c 'COMMAND < FILE'")
    with progress("Tuning") as update:
        found = tune(
            program, budget, output=output, status=status, timeout_s=limit, progress=update
        )
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(tuning_text(found))


def _is_input_a_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(0).st_mode)
    except OSError:  # it is closed
        return False
