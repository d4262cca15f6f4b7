from pathlib import Path

import click

from counterd.base.errors import CounterdError
from counterd.cli.imports import quick_imports
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import check_plot


@click.command("model")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="TABLE..."
)
@click.option("--y", metavar="COLUMN", help="What was measured. [default for job files: the time]")
@click.option("--x", multiple=True, metavar="COLUMN", help="A variable: one at least. Repeats.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Model each of its values apart.")
@click.option("--term", "terms", multiple=True, metavar="TERM", help="A term of your own. Repeats.")
@click.option("--only-terms", is_flag=True, help="Try only subsets of your terms, and a constant.")
@click.option("--predict", type=click.Path(path_type=Path), help="A table of points to predict.")
@click.option("--at", multiple=True, metavar="X=VALUE,...", help="A point to predict. Repeats.")
@click.option("--models-only", is_flag=True, help="Never correct predictions by the measurements.")
@click.option("--top", type=click.IntRange(1), default=5, help="How many models to print.")
@click.option("--plot", type=click.Path(path_type=Path), help="Write a .png, .svg, .pdf or .html.")
@json_option
def command(
    files: tuple[Path, ...],
    y: str | None,
    x: tuple[str, ...],
    by: tuple[str, ...],
    terms: tuple[str, ...],
    only_terms: bool,
    predict: Path | None,
    at: tuple[str, ...],
    models_only: bool,
    top: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Find a formula for how a time scales, and predict with it.

    TABLE is a CSV or TSV file, a benchmark tool's results, a job file, or a folder of job files.

    \b
    Example:
      counterd model runs.csv --y time --x p --at p=1024
      counterd model bcast.csv --y time --x p --x m --term 'ceil(log2(p))*m' --plot bcast.png
    """
    with quick_imports():
        import pandas as pd

        from counterd.inputs.tables.files import read_table
        from counterd.studies.measurements import LAUNCH_TIME, read_measurements, without_disturbed
        from counterd.studies.runner.forks import Forks
        from counterd.studies.scaling import view
        from counterd.studies.scaling.study import model

    if predict and at:
        raise click.UsageError("give --predict or --at, not both")
    picture = check_plot(plot, [*files, predict])
    table = read_measurements(*files, launches=y == LAUNCH_TIME, cut_short=True)
    typed = pd.Index(at, name="--at")
    points = read_table(predict) if predict else pd.DataFrame(map(_point, at), typed)
    columns = ", ".join(table.columns[:40])
    if not (y := y or table.attrs.get("time")):
        raise CounterdError(f"name what was measured with --y: {columns}")
    if not x:
        raise CounterdError(f"name what {y} depends on with --x: {columns}")
    table = without_disturbed(table)
    found = model(
        table,
        y,
        x,
        by=by,
        terms=terms,
        only_terms=only_terms,
        models_only=models_only,
        executor=Forks(),
    )
    if list(points.columns) == ["value"] and len(found.x) == 1:  # a bare list of values
        points.columns = pd.Index(found.x)
    predictions = found.predict(points) if len(points) else []
    forecast = view.predicted(found, points, predictions) if predictions else None
    if as_json:
        print_json(view.document(found, predictions))
    else:
        click.echo(view.describe(found, top))
        if forecast:
            click.echo(f"\n{view.forecast_text(forecast)}")
    if picture:
        view.save_plot(found, top, forecast, picture)
        warn(f"wrote {plot}")


def _point(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise CounterdError(f"cannot read --at {text!r}; write it as p=1024,size=8")
    return {name.strip(): value.strip() for name, _, value in pairs}
