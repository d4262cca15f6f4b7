import gc
from contextlib import ExitStack
from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, print_json_lines, verbose_option, warn
from counterd.cli.service_options import service_options, user_settings

_SLOW_BYTES = 20_000_000
_MOST_INDENTED = 10


@click.command("classify")
@click.argument(
    "paths", metavar="JOB...", nargs=-1, type=click.Path(readable=False, path_type=Path)
)
@json_option
@verbose_option
@click.option("--one-line", is_flag=True, help="One short line a job, for accounting or mail.")
@click.option("--job", metavar="ID", help="A scheduler's job or array, running or finished.")
@click.option(
    "--save",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --job: keep its files here.",
)
@service_options
def command(
    paths: tuple[Path, ...],
    as_json: bool,
    verbose: bool,
    one_line: bool,
    job: str | None,
    save: Path | None,
    config: Path | None,
    state_dir: Path | None,
) -> None:
    """Say what limits each job.

    JOB is a job file, a folder of them, or the output of perf stat, LIKWID, toplev, ncu, nvprof or
    sacct. The ranks or nodes of one parallel job get one verdict. --job takes what the daemon
    recorded, and what sacct knows.

    \b
    Example:
      counterd classify job.db
      counterd classify --json perf.txt
      counterd classify --job 12345
    """
    from counterd.cli.progress import progress
    from counterd.report.judging import judge_files
    from counterd.report.one_line import one_line as as_one_line
    from counterd.report.terminal import verdict_text

    # Searching the imported modules for garbage, above all at exit, would take a tenth of the time.
    gc.freeze()
    if bool(paths) == bool(job):
        raise click.UsageError("name either job files, such as job.db, or --job ID")
    problems: list[str] = []
    with ExitStack() as stack:
        if job:
            from counterd.service.fetch import job_files

            settings = user_settings(config, state_dir)
            paths = tuple(stack.enter_context(job_files(job, settings, warn, save)))
        is_slow = any(path.is_file() and path.stat().st_size > _SLOW_BYTES for path in paths)
        update = stack.enter_context(progress("Reading (bytes)", quiet=not is_slow))
        verdicts = judge_files(paths, skipped=problems.append, progress=update, merge=bool(job))
    for problem in problems:
        warn(problem)
    if as_json and len(verdicts) > _MOST_INDENTED:
        print_json_lines("jobs", verdicts)
    elif as_json:
        print_json({"jobs": verdicts})
    elif one_line:
        click.echo("\n".join(as_one_line(verdict) for verdict in verdicts))
    elif job and sum(bool(v.request and v.request.array_tasks) for v in verdicts) > 1:
        from counterd.report.job_lists import array_text

        click.echo(array_text(verdicts))
    else:
        click.echo("\n\n".join(verdict_text(each, verbose=verbose) for each in verdicts))
    if problems and not any(path.is_dir() for path in paths):
        raise SystemExit(1)
