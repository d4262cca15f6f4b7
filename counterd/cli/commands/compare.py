import math
from itertools import chain
from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn

REGRESSED = 3  # 1 is an error, and 2 a wrong option


@click.command("compare")
@click.argument("a", type=click.Path(readable=False, path_type=Path))
@click.argument("b", type=click.Path(readable=False, path_type=Path))
@click.option(
    "--fail-above",
    type=click.FloatRange(min=0),
    metavar="PERCENT",
    help="Exit with status 3 if B is slower by more than this, fails, or cannot be checked.",
)
@click.option(
    "--on",
    "quantities",
    metavar="NAME",
    multiple=True,
    help="A row that --fail-above looks at, such as peak_memory or instructions; may be repeated. "
    "[default: elapsed_s, or own_s where others took the CPUs]",
)
@click.option("--all", "everything", is_flag=True, help="Show the unchanged rows too.")
@json_option
def command(
    a: Path,
    b: Path,
    fail_above: float | None,
    quantities: tuple[str, ...],
    everything: bool,
    as_json: bool,
) -> None:
    """Say what changed from A to B.

    Each is a job file, a folder of them, or another tool's output. Repeated runs give intervals.

    \b
    Example:
      counterd run --repeat 5 -o old.db -- ./solver
      counterd run --repeat 5 -o new.db -- ./solver --fast
      counterd compare old.db new.db --fail-above 5
    """
    from counterd.studies.compare.study import compare
    from counterd.studies.compare.view import comparison_text

    if math.isnan(fail_above or 0) or (quantities and fail_above is None):
        raise click.UsageError("give --fail-above a number, such as 5")
    comparison = compare(a, b, skipped=warn)
    regressions = None
    if fail_above is not None:
        found = (comparison.regressions(fail_above, name) for name in quantities or [None])
        regressions = list(dict.fromkeys(chain.from_iterable(found)))
    if as_json:
        print_json({**comparison.to_dict(), "regressions": regressions})
    else:
        click.echo(comparison_text(comparison, everything=everything))
    for regression in regressions or ():
        warn(regression)
    if regressions:
        raise SystemExit(REGRESSED)
