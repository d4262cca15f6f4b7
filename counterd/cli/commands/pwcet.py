from pathlib import Path

import click

from counterd.base.outputs import check_distinct, files_named_in
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import WithProgram, assignments, check_plot, seconds

_DEFAULT_RUNS = 1000
_MOST_WARNINGS = 5


@click.command("pwcet", cls=WithProgram)
@click.argument(
    "files", nargs=-1, type=click.Path(path_type=Path), metavar="TIMES... | -- COMMAND..."
)
@click.option(
    "-p",
    "--probability",
    type=float,
    multiple=True,
    default=[1e-6],
    help="The chance that one run exceeds the bound. Repeats. [default: 1e-6]",
)
@click.option(
    "--confidence",
    type=float,
    default=0.975,
    show_default=True,
    help="The point of the fitted tail's posterior to take. It is no promise about later runs.",
)
@click.option(
    "--unit", type=click.Choice(["s", "ms", "us", "ns"]), help="[default: from the column's name]"
)
@click.option("--column", multiple=True, help="The column of times. Repeat it to compare several.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Compare the values of this column.")
@click.option("--kernel", metavar="TEXT", help="Only GPU launches whose kernel's name holds this.")
@click.option("--threshold", type=float, help="Fit the runs above this. [default: chosen]")
@click.option("--block", type=click.IntRange(1), help="Runs in a block. [default: chosen]")
@click.option("--runs", type=click.IntRange(20, 10**6), help="Of COMMAND. [default: 1000]")
@click.option(
    "--param", multiple=True, metavar="NAME=A,B", help="Compare values of {NAME} in COMMAND."
)
@click.option(
    "--spread", metavar="TIME", help="Add pauses of this total between the runs, as in 1h."
)
@click.option("--timeout", metavar="TIME", help="For one run, such as 30s or 10m.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Keep the runs in this job file."
)
@click.option("--plot", type=click.Path(path_type=Path), help="Write a .png, .svg, .pdf or .html.")
@json_option
def command(
    files: tuple[Path, ...],
    program: list[str],
    probability: tuple[float, ...],
    confidence: float,
    unit: str | None,
    column: tuple[str, ...],
    by: tuple[str, ...],
    kernel: str | None,
    threshold: float | None,
    block: int | None,
    runs: int | None,
    param: tuple[str, ...],
    spread: str | None,
    timeout: str | None,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Bound the time that a run exceeds only with a tiny probability.

    TIMES is a CSV or TSV file in run order, pyperf's JSON, or a job file with runs or GPU
    launches. Several files or configurations are compared. Where the runs support no bound, it
    says how many more are needed.

    \b
    Example:
      counterd pwcet times.csv --probability 1e-4
      counterd pwcet --param block=64,256 -p 1e-3 --plot tails.png -- ./kernel --block {block}
    """
    from counterd.studies.pwcet import view
    from counterd.studies.pwcet.bounds import check_options
    from counterd.studies.pwcet.study import worst_case, worst_cases
    from counterd.studies.pwcet.units import unit_of

    if bool(files) == bool(program):
        raise click.UsageError("give either files of times, or a command after --")
    if files and (runs or param or output or timeout or spread):
        raise click.UsageError(
            "--runs, --param, --spread, --timeout and -o need a command; --plot draws"
        )
    if program and unit:
        raise click.UsageError("--unit is for files of times; a command is timed in seconds")
    check_options(probability, confidence)
    check_distinct([output, plot])
    picture = check_plot(plot, files or files_named_in(program), private=bool(output))
    if program:
        from counterd.cli.progress import progress
        from counterd.studies.pwcet.measure import measure

        values = assignments("--param", param)
        limit = seconds("--timeout", timeout) if timeout else None
        with progress("Timing") as update:
            series = measure(
                program,
                runs or _DEFAULT_RUNS,
                values,
                path=output,
                timeout_s=limit,
                spread_s=seconds("--spread", spread) if spread else 0,
                warn=warn,
                progress=update,
            )
    else:
        from counterd.studies.pwcet.series import read_series

        series = read_series(files, column, by, kernel, warn)
    cases, refused = worst_cases(
        series,
        lambda times: worst_case(
            times, probability, confidence=confidence, threshold=threshold, block=block, unit=unit
        ),
    )
    for problem in list(refused.values())[:_MOST_WARNINGS]:
        warn(problem)
    if len(refused) > _MOST_WARNINGS:
        warn(f"{len(refused) - _MOST_WARNINGS} more configurations have no bound")
    first = next(iter(cases))
    label = str(series[first].columns[0]) if len(column) < 2 else "time"
    if as_json:
        print_json(view.document(cases, refused))
    elif len(series) > 1:
        click.echo(view.comparison_text(cases, label))
    else:
        click.echo(view.describe(cases[first], unit or unit_of(label)))
    if picture:
        view.save_plot(cases, label, picture)
        warn(f"wrote {plot}")
