from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterd.base.errors import CounterdError
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import WithProgram, check_outputs

if TYPE_CHECKING:
    from counterd.studies.pwcet.bounds import WorstCase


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
@click.option("--confidence", type=float, default=0.975, show_default=True, help="Of the bound.")
@click.option("--column", multiple=True, help="The column of times. Repeat it to compare several.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Compare the values of this column.")
@click.option("--kernel", metavar="TEXT", help="Only GPU launches whose kernel's name holds this.")
@click.option("--threshold", type=float, help="Fit the runs above this. [default: chosen]")
@click.option("--block", type=click.IntRange(1), help="Runs in a block. [default: chosen]")
@click.option("--runs", type=click.IntRange(20, 10**6), help="Of COMMAND. [default: 1000]")
@click.option(
    "--param", multiple=True, metavar="NAME=A,B", help="Compare values of {NAME} in COMMAND."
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
    column: tuple[str, ...],
    by: tuple[str, ...],
    kernel: str | None,
    threshold: float | None,
    block: int | None,
    runs: int | None,
    param: tuple[str, ...],
    timeout: str | None,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Bound the time that a run exceeds only with a tiny probability.

    TIMES is a CSV or TSV file in run order, pyperf's JSON, or a job file with runs or GPU
    launches. Several files or configurations are compared.

    \b
    Example:
      counterd pwcet times.csv --probability 1e-6
      counterd pwcet --param block=64,256 --plot tails.png -- ./kernel --block {block}
    """
    from counterd.studies.pwcet.bounds import check_options, worst_case

    if bool(files) == bool(program):
        raise click.UsageError("give either files of times, or a command after --")
    if files and (runs or param or output or timeout):
        raise click.UsageError("--runs, --param, --timeout and -o need a command; --plot draws")
    check_options(probability, confidence)
    check_outputs(files, runs=output, plot=plot)
    if program:
        from counterd.cli.progress import progress
        from counterd.studies.explore.definition import assignments, seconds
        from counterd.studies.pwcet.measure import measure

        values = assignments("--param", param)
        limit = seconds("--timeout", timeout) if timeout else None
        with progress("Timing") as update:
            series = measure(
                program, runs or 1000, values, path=output, timeout_s=limit, progress=update
            )
    else:
        from counterd.studies.pwcet.series import read_series

        series = read_series(files, column, by, kernel, warn)
    cases, refused = {}, {}
    for name, times in series.items():
        try:
            cases[name] = worst_case(
                times, probability, confidence=confidence, threshold=threshold, block=block
            )
        except CounterdError as error:
            refused[name] = f"{name}: {error}" if name else str(error)
    if not cases:
        more = f" (nor can {len(refused) - 1} other configurations be fitted; --by pools them)"
        raise CounterdError(next(iter(refused.values())) + more * (len(refused) > 1))
    for problem in list(refused.values())[:5]:
        warn(problem)
    if len(refused) > 5:
        warn(f"{len(refused) - 5} more configurations have no bound")
    label = str(series[next(iter(cases))].columns[0]) if len(column) < 2 else "time"
    if as_json:
        # The fixed keys describe the worst configuration, so that a script errs on the safe side.
        each = [{"name": name or None, **one.summary()} for name, one in cases.items()]
        worst = max(each, key=lambda one: one["bounds"][0].upper)
        print_json(
            worst | ({"configurations": each, "refused": refused} if len(series) > 1 else {})
        )
    else:
        _print(cases, label, compare=len(series) > 1)
    if plot:
        _save(cases, label, plot)
        warn(f"wrote {plot}")


def _print(cases: Mapping[str, "WorstCase"], label: str, compare: bool) -> None:
    from counterd.report import text
    from counterd.studies.pwcet import view

    first = next(iter(cases.values()))
    if not compare:
        click.echo(view.describe(first, view.unit_of(label)))
        return
    click.echo(text.table(*view.comparison(cases)))
    shared = [note for note in first.warnings if all(note in c.warnings for c in cases.values())]
    own = [
        f"{name}: {note}" for name, c in cases.items() for note in c.warnings if note not in shared
    ]
    bounds = f"of {label}, at {first.confidence * 100:g}% confidence"
    click.echo("\n" + text.fields([("Bounds", bounds), ("Warning", [*shared, *own[:10]])]))


def _save(cases: Mapping[str, "WorstCase"], label: str, path: Path) -> None:
    from counterd.report import plots
    from counterd.report.page import Page
    from counterd.studies.pwcet import view

    figure, page = view.draw(cases, label), None
    if path.suffix.lower() == ".html":
        page = Page(f"Worst case of {label}").figure(figure).table(*view.comparison(cases))
        for name, one in cases.items():
            pairs = view.lines(one, view.unit_of(label))
            page.heading(name or "Details")
            page.fields((k, v if isinstance(v, str) else "; ".join(v)) for k, v in pairs if v)
    plots.save(figure, path, page)
