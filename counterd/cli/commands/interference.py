"""`counterd interference`: measure, predict, plan, and name culprits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from counterd.base.file_kinds import CSV, PLOT_KINDS
from counterd.base.outputs import Output, check_distinct, check_output, files_named_in
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import confirm_running_again, pairing_options

if TYPE_CHECKING:
    from counterd.studies.interference.measurement import Character
    from counterd.studies.interference.prediction import Prediction

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_output_option = click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the pairs (.csv), a heat map (.png, .svg, .pdf) or a page (.html). May repeat.",
)


def _knowledge(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of the sampler."),
        click.option(
            "--column", metavar="NAME", help="The column of --pairs that is the slowdown."
        ),
        click.option("--pairs", type=_FILE, help="Measured pairs: victim, corunner, slowdown."),
        click.argument("solo", metavar="[JOB]...", nargs=-1, type=click.Path(exists=True)),
    ):
        function = option(function)
    return function


@click.group()
def command() -> None:
    """Learn which jobs can share a node.

    \b
    Example:
      counterd interference measure npb/cg npb/ep './solver in.dat' -o pairs.csv
      counterd interference plan --pairs pairs.csv --queue queue.txt --nodes 8
    """


@command.command()
@click.argument("jobs", metavar="JOB...", nargs=-1, required=True)
@_output_option
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    default="interference.db",
    show_default=True,
    help="Keeps the runs, so that the same command resumes.",
)
@click.option(
    "--most-pairs",
    type=click.IntRange(min=0),
    help="Pairs to run; the rest are predicted.  [default: 2 for each job, or 20% if more]",
)
@click.option(
    "--precision",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.03,
    show_default=True,
    help="Repeat until the 90% interval reaches no further than this share.",
)
@pairing_options(rounds=12)
@json_option
def measure(jobs: Sequence[str], outputs: Sequence[Path], as_json: bool, **options: Any) -> None:
    """Run jobs alone, against a memory stressor, and in pairs.

    A JOB is an NPB kernel (npb/cg, npb/mg.A), a shell command in quotes, or 'name: command'.
    A job file or a folder stands for the typical jobs of each of its groups, run in this folder.
    Each runs some dozens of times, so choose inputs that take seconds.

    \b
    Example:
      counterd interference measure npb/cg npb/ep 'solver: ./solver in.dat' -o pairs.csv
    """
    from counterd.cli.progress import progress
    from counterd.studies.interference.measurement import measure_interference
    from counterd.studies.interference.subjects import holds_jobs

    check_distinct([options["state"], *outputs])
    files = _check(outputs, files_named_in(jobs), private=True)  # as the file of runs is
    if any(map(holds_jobs, jobs)):
        confirm_running_again()
    with progress("Measuring") as update:
        result = measure_interference(jobs, progress=update, **options)
    more = {"jobs": result.jobs, "cpus": result.cpus, "neighbour_cpus": result.neighbour_cpus}
    _show(result.prediction, result.jobs, files, more if as_json else None)


@command.command()
@_knowledge
@_output_option
@json_option
def predict(outputs: Sequence[Path], as_json: bool, **knowledge: Any) -> None:
    """Predict the slowdown of pairs that never ran together.

    A JOB is a recording of a job that ran alone, a folder of them, or a table with a row for
    each job. Give jobs, --pairs, or both.

    \b
    Example:
      counterd interference predict solver.db mesher.db --pairs pairs.csv -o matrix.png
    """
    from counterd.studies.interference.prediction import predict_interference

    check_distinct(outputs)
    files = _check(outputs, [*knowledge["solo"], knowledge["pairs"]])
    _show(predict_interference(**knowledge), (), files, {} if as_json else None)


@command.command()
@_knowledge
@click.option(
    "--queue",
    type=_FILE,
    help="One job name a line, or a table with job and id.  [default: each known job once]",
)
@click.option("--nodes", type=click.IntRange(min=1), help="[default: one for every two jobs]")
@click.option(
    "--limit",
    type=click.FloatRange(min=0),
    default=1.2,
    show_default=True,
    help="List as 'apart' the pairs with a slowdown above this.",
)
@json_option
def plan(as_json: bool, **options: Any) -> None:
    """Say which jobs to place together and which to keep apart.

    JOB and --pairs are as for `predict`. A node takes two jobs at most.

    \b
    Example:
      counterd interference plan --pairs pairs.csv --queue queue.txt --nodes 8 --json
    """
    from counterd.studies.interference.planning import plan_interference
    from counterd.studies.interference.view import plan_text

    result = plan_interference(**options)
    if as_json:
        print_json(result)
    else:
        click.echo(plan_text(result))


@command.command()
@click.argument("paths", metavar="JOB...", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
def culprits(paths: Sequence[Path], as_json: bool) -> None:
    """List the jobs that were slowed, and the recorded jobs that probably did it.

    \b
    Example:
      counterd interference culprits /var/lib/counterd/jobs
    """
    from counterd.studies.fleet.culprits import find_culprits
    from counterd.studies.fleet.culprits_view import culprits_text
    from counterd.studies.runner.forks import Forks

    slowed = find_culprits(paths, Forks(), warn)
    if as_json:
        print_json({"slowed": slowed})
    else:
        click.echo(culprits_text(slowed))


def _check(
    outputs: Sequence[Path], inputs: Sequence[Path | None], *, private: bool = False
) -> list[Output]:
    from counterd.studies.interference.view import is_saved_prediction

    kinds = {".csv": CSV, **PLOT_KINDS}
    return [
        check_output(path, kinds, inputs, private=private, is_earlier_output=is_saved_prediction)
        for path in outputs
    ]


def _show(
    prediction: "Prediction",
    jobs: Sequence["Character"],
    outputs: Sequence[Output],
    more_json: dict[str, Any] | None,
) -> None:
    """Write the outputs, then print JSON with these further keys or, given None, text."""
    from counterd.studies.interference.view import (
        pair_lines,
        prediction_document,
        prediction_text,
        save,
    )

    for output in outputs:
        save(output, prediction, jobs)
    if more_json is None:
        click.echo(prediction_text(prediction, jobs))
    else:
        print_json(prediction_document(prediction) | more_json, {"pairs": pair_lines(prediction)})
