import sys
from pathlib import Path

import click

from counterd.cli.output import warn


@click.command("export")
@click.argument(
    "paths",
    metavar="JOB...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, path_type=Path),
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv, .json, .parquet, .folded or .speedscope.json file. "
    "[default: CSV on standard output]",
)
@click.option(
    "--table",
    default="summary",
    metavar="NAME",
    help="summary (a row for each job), counts, metrics, phases, hotspots, lines, or a table or "
    "view of the job file, such as usage_by_time or counter_values. [default: summary]",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["csv", "json", "parquet", "folded", "speedscope"], case_sensitive=False),
    help="[default: by the suffix of the output]",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(
    paths: tuple[Path, ...], output: Path | None, table: str, kind: str | None, as_json: bool
) -> None:
    """Write jobs as CSV, JSON or Parquet, or their stacks for a flame graph.

    \b
    Example:
      counterd export jobs/ -o jobs.csv
      counterd export job.db --table usage_by_time -o usage.parquet
      counterd export job.db -o job.speedscope.json
    """
    from counterd.base.words import plural
    from counterd.studies.export.stacks import WRITERS
    from counterd.studies.export.study import export, format_of

    if as_json and kind not in (None, "json"):
        raise click.UsageError(f"--json and --format {kind} disagree; give one of them")
    kind, output = "json" if as_json else kind, None if output == Path("-") else output
    if kind == "parquet" and output is None and sys.stdout.isatty():
        raise click.UsageError("Parquet is not text; name a file with -o")
    rows = export(paths, output or sys.stdout.buffer, table=table, format=kind, skipped=warn)
    if output:
        noun = "stack" if (kind or format_of(output)) in WRITERS else "row"
        warn(f"wrote {plural(rows, noun)} to {output}")
