from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn, warn_skipped
from counterd.cli.service_options import fleet_sources, service_options, user_settings
from counterd.cli.workers import chosen_executor, worker_options

_MOST_WARNINGS, _FEW_ROWS_BYTES = 10, 20_000
_FEW_FILES, _FEW_JOBS = 500, 200  # with more of both, one page of jobs gives way to the fleet view


@click.command("report")
@click.argument("paths", metavar="JOB...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write. [default: JOB.html; for the fleet, none]",
)
@click.option("--source", is_flag=True, help="Show the hot lines in your own source files.")
@click.option("--job", metavar="ID", help="A scheduler's job or array, running or finished.")
@click.option("--since", metavar="WHEN", help="The fleet view, from 12h, 7d or 2026-03-01 on.")
@click.option("--until", metavar="WHEN", help="The fleet view, up to then.")
@click.option("--fleet", "is_fleet", is_flag=True, help="The fleet view, of all time.")
@click.option("--user", metavar="NAME", multiple=True, help="The fleet view, of this user's jobs.")
@click.option("--account", metavar="NAME", multiple=True, help="Likewise, of an account.")
@click.option("--partition", metavar="NAME", multiple=True, help="Likewise, of a partition.")
@click.option("--cluster", metavar="NAME", multiple=True, help="Likewise, of a cluster.")
@click.option("--label", metavar="NAME", multiple=True, help="Likewise, of the jobs with a label.")
@click.option(
    "--sacct/--no-sacct",
    default=None,
    help="The fleet view, with all that sacct knows. [default: only to complete the records]",
)
@service_options
@worker_options
@json_option
def command(
    paths: tuple[Path, ...],
    output: Path | None,
    source: bool,
    job: str | None,
    since: str | None,
    until: str | None,
    is_fleet: bool,
    sacct: bool | None,
    config: Path | None,
    state_dir: Path | None,
    workers: int | None,
    scheduler: str | None,
    slurm: tuple[str, ...],
    as_json: bool,
    **filters: tuple[str, ...],
) -> None:
    """Write a job's page, or add up an archive of jobs.

    JOB is a job file, a folder of them, or another tool's output. The page is one HTML file that
    needs no network. With --since, --until or --fleet it tells what was held and left unused, by
    whom, why, and what would save most; without JOB, from the shared folder and sacct.

    \b
    Example:
      counterd report job.db -o job.html
      counterd report --job 12345
      counterd report /var/lib/counterd/jobs --since 7d
    """
    from counterd.cli.progress import progress
    from counterd.report.write import check_page, default_page
    from counterd.studies.fleet.period import Period
    from counterd.studies.fleet.summary import fleet
    from counterd.studies.fleet.view import fleet_page, fleet_text
    from counterd.studies.runner.forks import Forks

    page = check_page(output, paths) if output else None
    Period.between(since, until)  # refused before any worker starts
    is_fleet = any((is_fleet, since, until, workers, scheduler, slurm, sacct, *filters.values()))
    if is_fleet and source:
        raise click.UsageError("--source is for a job's page; the fleet view shows no lines")
    if (job and (paths or is_fleet)) or not (job or paths or is_fleet):
        raise click.UsageError("name either a JOB, or --job ID, or a period, such as --since 7d")
    if job:
        from counterd.service.archive import file_name
        from counterd.service.fetch import job_files

        settings = user_settings(config, state_dir)
        with job_files(job, settings, warn, asks_sacct=sacct is None) as files:
            output = output or default_page([Path(f"job-{file_name(job)}.db")])
            return _report_jobs(files, output, source, as_json)
    if not paths:
        paths, sacct = fleet_sources(user_settings(config, state_dir), sacct)
    if not is_fleet and not _has_many_files(paths):
        return _report_jobs(paths, output, source, as_json)
    has_dask = workers or scheduler or slurm
    executor = chosen_executor(workers, scheduler, slurm) if has_dask else Forks()
    with executor, progress("Reading") as update:
        found = fleet(
            paths, since, until, **filters, sacct=sacct, executor=executor, progress=update
        )
    if not is_fleet and found.jobs <= _FEW_JOBS:  # the files are the ranks of a few jobs
        return _report_jobs(paths, output, source, as_json)
    for problem in found.skipped[:_MOST_WARNINGS]:
        warn_skipped(problem)
    if len(found.skipped) > _MOST_WARNINGS:
        warn(f"skipped {len(found.skipped) - _MOST_WARNINGS:,} more files, which --json names")
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(fleet_text(found))
    if page:
        fleet_page(found).save(page)
    return None


def _report_jobs(paths: Sequence[Path], output: Path | None, source: bool, as_json: bool) -> None:
    from counterd.base.outputs import is_stream
    from counterd.report.terminal import headline
    from counterd.report.text import printable
    from counterd.report.write import default_page, write_report

    output = output or default_page(paths)
    verdicts = write_report(paths, output, source=source, skipped=warn_skipped)
    if as_json:
        print_json({"page": output, "jobs": verdicts})
    else:
        said = headline(verdicts[0]) if len(verdicts) == 1 else f"{len(verdicts):,} jobs."
        click.echo(printable(f"{said} Wrote {output}"), err=is_stream(output))


def _has_many_files(paths: Sequence[Path]) -> bool:
    from counterd.base.folders import paths_below
    from counterd.inputs.sacct.table import holds_accounting

    files = (file for path in paths if path.is_dir() for file in paths_below(str(path)))
    large = (path for path in paths if path.is_file() and path.stat().st_size > _FEW_ROWS_BYTES)
    return any(islice(files, _FEW_FILES, None)) or any(map(holds_accounting, large))
