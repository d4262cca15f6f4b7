from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn


@click.command("import")
@click.argument(
    "paths",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, path_type=Path),
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The job file to make or add to. [default: the first FILE's name, ending in .db]",
)
@json_option
def command(paths: tuple[Path, ...], output: Path | None, as_json: bool) -> None:
    """Store other tools' output in a job file.

    FILE is the output of perf stat, likwid-perfctr, toplev, ncu or nvprof, a table of job, event
    and value, another job file, or a folder of these. A job that is already there is skipped.

    \b
    Example:
      counterd import perf.txt -o job.db
      counterd import likwid-runs/ old.db -o all.db
    """
    from counterd.base.words import plural
    from counterd.cli.progress import progress
    from counterd.inputs.merging import import_files
    from counterd.report.text import printable

    output = output or Path(f"{paths[0].absolute().stem or 'job'}.db")
    with progress("Reading (MB)") as update:
        jobs = import_files(
            paths,
            output,
            skipped=warn,
            progress=lambda done, size: update(done // 10**6, -(-size // 10**6)),
        )
    if as_json:
        print_json({"output": output, "jobs": jobs})
        return
    added = sum(job.added for job in jobs)
    already = f"; {len(jobs) - added:,} already there" if added < len(jobs) else ""
    click.echo(printable(f"Added {plural(added, 'job')} to {output}{already}."))
