from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from counterd.base.file_kinds import CSV, JOB_FILE
from counterd.base.outputs import check_distinct, check_output
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import WithProgram, assignments, check_plot, seconds, share
from counterd.cli.workers import chosen_executor, worker_options
from counterd.studies.explore.samplers.catalogue import SAMPLERS

if TYPE_CHECKING:
    from counterd.studies.explore.definition import Definition
    from counterd.studies.explore.sources import Command
    from counterd.studies.explore.space import Space

_INTERRUPTED = 130
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("explore", cls=WithProgram)
@click.argument("files", nargs=-1, type=_FILE, metavar="[SPACE.toml] [-- COMMAND...]")
@click.option(
    "--param",
    multiple=True,
    metavar="NAME=VALUES",
    help="A factor: 1..64, 16..256:16, 1..4096:log, 0.5..2.0, or a list such as a,b,c.",
)
@click.option("--constraint", multiple=True, metavar="TEXT", help="Such as 'x * y <= 1024'.")
@click.option(
    "--env", multiple=True, metavar="NAME=TEXT", help="A variable; TEXT may hold {factor}."
)
@click.option(
    "--response",
    metavar="NAME",
    help="time, output (the last number printed), a metric, or a column to replay. [default: time]",
)
@click.option("--pattern", metavar="REGEX", help="The response is this group of the output.")
@click.option("--replay", type=_FILE, help="Look runs up in this table; run nothing.")
@click.option("--budget", type=int, metavar="RUNS", help="Stop after so many. [default: 100]")
@click.option("--time", "duration", metavar="TIME", help="Start no run after 30s, 10m or 2h.")
@click.option(
    "--error", metavar="SHARE", help="Stop once the mean relative error is under 5%, say."
)
@click.option("--minimize", is_flag=True, help="Seek the lowest response, not a model of all.")
@click.option("--maximize", is_flag=True, help="Seek the highest.")
@click.option("--sampler", type=click.Choice(list(SAMPLERS), case_sensitive=False))
@click.option(
    "--compare-samplers",
    is_flag=True,
    help="With --replay: give the learning curve of every sampler, or of --sampler and random.",
)
@click.option("--seeds", type=click.IntRange(1, 100), help="Of each compared sampler. [default: 3]")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--repeats", type=int, help="Runs of each configuration; their median counts.")
@click.option("--timeout", metavar="TIME", help="End a run after so long.")
@click.option("--no-record", is_flag=True, help="Only time the runs: quicker, but no labels.")
@worker_options
@click.option("--predict", type=_FILE, help="A table of configurations to predict.")
@click.option("-o", "--output", type=_FILE, help="The file of runs. [default: explore-ID.db]")
@click.option("--csv", type=_FILE, help="Write the measured table, which --replay reads.")
@click.option("--plot", type=_FILE, help="Draw the result: .png, .svg, .pdf or .html.")
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Model a space of configurations, or find its best, in few runs.

    {name} in the command becomes that factor's value. The same command resumes after a stop.

    \b
    Example:
      counterd explore --param n=16..4096 --param order=row,column -- ./solver {n} {order}
      counterd explore space.toml --budget 300 --plot space.html
      counterd explore --replay measured.csv --minimize
      counterd explore --replay measured.csv --compare-samplers --plot curves.png
    """
    from counterd.cli.progress import progress
    from counterd.inputs.tables.files import read_table
    from counterd.store.format import is_sqlite
    from counterd.studies.explore import view
    from counterd.studies.explore.definition import default_file
    from counterd.studies.explore.exploration import explore_space
    from counterd.studies.runner.executor import Executor

    wanted = _definition(options)
    space, program = _subject(wanted, options["replay"])
    if options["compare_samplers"] or options["seeds"]:
        _compare_samplers(wanted, space, options, as_json)
        return
    if (asked := read_table(options["predict"]) if options["predict"] else None) is not None:
        space.points(asked)  # a bad table is refused before the runs, not after
    path = options["output"] or (default_file(wanted, space, program) if program else None)
    inputs = [*options["files"], options["replay"], options["predict"]]
    inputs += program.files(space) if program else []
    check_distinct([path, options["csv"], options["plot"]])
    table = options["csv"] and check_output(options["csv"], CSV, inputs, private=bool(path))
    picture = check_plot(options["plot"], inputs, private=bool(path))
    if path and is_sqlite(check_output(path, JOB_FILE, inputs).path):
        warn(f"resuming from {path}; another file, with -o, starts again")
    workers = options["workers"], options["scheduler"], options["slurm"]
    try:
        executor = chosen_executor(*workers) if program else Executor()
        with executor, progress("Exploring") as update:
            found = explore_space(
                space,
                program,
                budget=wanted.budget,
                seconds=options["duration"] and seconds("--time", options["duration"]),
                error=options["error"] and share("--error", options["error"]),
                path=path,
                executor=executor,
                progress=update,
                **wanted.plan(),
            )
    except KeyboardInterrupt:
        warn(f"stopped; the same command resumes from {path}" if path else "stopped")
        raise SystemExit(_INTERRUPTED) from None
    predicted = [] if asked is None else found.predict_or_unknown(asked)
    if as_json:
        predictions = [prediction for _, prediction in predicted]
        print_json({**found.to_dict(), "file": path, "predictions": predictions})
    else:
        click.echo(view.as_words(found, predicted))
        if path:
            warn(f"the runs are in {path}")
    if table:
        view.save_table(found, table)
    if picture:
        view.save_plot(found, picture, predicted)


def _compare_samplers(
    wanted: "Definition", space: "Space", options: dict[str, Any], as_json: bool
) -> None:
    from counterd.cli.progress import progress
    from counterd.studies.explore.contest import DEFAULT_SEEDS, compare_samplers
    from counterd.studies.explore.contest_view import contest_text, save_contest
    from counterd.studies.explore.replay import Replay

    if not options["compare_samplers"] or not isinstance(space, Replay):
        raise click.UsageError("samplers are compared with --compare-samplers and --replay TABLE")
    if any(options[name] for name in ("predict", "output", "csv", "duration", "error", "repeats")):
        raise click.UsageError("--compare-samplers stops at --budget, and writes only --plot")
    picture = check_plot(options["plot"], [*options["files"], options["replay"]])
    for note in space.notes:
        warn(note)
    with progress("Comparing") as update:
        found = compare_samplers(
            space,
            [wanted.sampler] if wanted.sampler else (),
            budget=wanted.budget,
            seeds=options["seeds"] or DEFAULT_SEEDS,
            goal=wanted.plan()["goal"],
            seed=wanted.seed or 0,
            progress=update,
        )
    if as_json:
        print_json(found)
    else:
        click.echo(contest_text(found))
    if picture:
        save_contest(found, picture)


def _definition(options: dict[str, Any]) -> "Definition":
    """The space file's settings, overridden by the options."""
    from counterd.studies.explore.definition import Definition, read_definition

    files = options["files"]
    if len(files) > 1 or (files and options["param"] and files[0].suffix.lower() != ".toml"):
        raise click.UsageError("put -- before the command, and give at most one space file")
    as_named = (
        "response",
        "pattern",
        "budget",
        "repeats",
        "seed",
        "sampler",
        "minimize",
        "maximize",
    )
    given = Definition(
        command=options["program"],
        env=assignments("--env", options["env"]),
        factors=assignments("--param", options["param"]),
        constraints=options["constraint"],
        timeout=seconds("--timeout", options["timeout"]) if options["timeout"] else None,
        record=not options["no_record"],
        **{name: options[name] for name in as_named},
    )
    wanted = read_definition(files[0]).overridden_by(given) if files else given
    if wanted.minimize and wanted.maximize:
        raise click.UsageError("choose one of --minimize and --maximize")
    return wanted


def _subject(wanted: "Definition", replay: Path | None) -> "tuple[Space, Command | None]":
    from counterd.studies.explore.definition import space_and_command
    from counterd.studies.explore.replay import Replay

    if replay:
        if wanted.factors or wanted.command:
            raise click.UsageError("--replay takes its factors from the table, and runs no command")
        return Replay(replay, wanted.response, wanted.constraints), None
    if not wanted.factors or not wanted.command:
        raise click.UsageError("give a space file, --param with a command after --, or --replay")
    space, program = space_and_command(wanted)
    if exported := program.exported(space.names):
        warn(f"not in the command, so passed as environment variables: {', '.join(exported)}")
    return space, program
