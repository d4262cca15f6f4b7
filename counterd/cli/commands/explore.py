import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import WithProgram, check_outputs
from counterd.cli.workers import chosen_executor, worker_options
from counterd.studies.explore.samplers.catalogue import SAMPLERS

if TYPE_CHECKING:
    from counterd.studies.explore.sources import Command
    from counterd.studies.explore.space import Space
    from counterd.studies.runner.executor import Executor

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
    """
    from counterd.cli.progress import progress
    from counterd.inputs.tables.files import read_table
    from counterd.store.format import is_sqlite
    from counterd.studies.explore import definition, view
    from counterd.studies.explore.exploration import explore_space
    from counterd.studies.explore.model import Prediction

    settings = _settings(options)
    space, source = _subject(settings)
    asked: Any = read_table(options["predict"]) if options["predict"] else []
    points = space.points(asked)  # a bad table is refused before the runs, not after
    inputs = [*options["files"], options["replay"], options["predict"]]
    check_outputs(inputs, runs=options["output"], table=options["csv"], plot=options["plot"])
    goals = [goal for goal in ("minimize", "maximize") if settings.get(goal)]
    if len(goals) > 1:
        raise click.UsageError("choose one of --minimize and --maximize")
    plan: dict[str, Any] = {
        key: settings[key] for key in ("sampler", "seed", "repeats") if key in settings
    }
    plan["goal"] = goals[0] if goals else "model"
    path = options["output"] or (_default_file(space, source, plan) if source else None)
    if path and is_sqlite(path):
        warn(f"resuming from {path}; another file, with -o, starts again")
    try:
        with _executor(options) as executor, progress("Exploring") as update:
            found = explore_space(
                space,
                source,
                budget=settings.get("budget"),
                seconds=options["duration"] and definition.seconds("--time", options["duration"]),
                error=options["error"] and definition.share("--error", options["error"]),
                path=path,
                executor=executor,
                progress=update,
                **plan,
            )
    except KeyboardInterrupt:
        warn("stopped" + f"; the same command resumes from {path}" * bool(path))
        raise SystemExit(130) from None
    unknown = [Prediction(math.nan, math.nan, math.nan)] * len(points)
    predictions = found.predict(asked) if found.model else unknown
    predicted = list(zip(map(space.configuration, points), predictions, strict=True))
    if as_json:
        print_json({**found.to_dict(), "file": path, "predictions": predictions})
    else:
        click.echo(view.as_words(found, predicted))
        if path:
            warn(f"the runs are in {path}")
    if options["csv"]:
        view.save_table(found, options["csv"])
    if options["plot"]:
        view.save_plot(found, options["plot"], predicted)


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """The space file's settings, overridden by the options."""
    from counterd.studies.explore.definition import assignments, read_definition, seconds

    files = options["files"]
    if len(files) > 1 or (files and options["param"] and files[0].suffix.lower() != ".toml"):
        raise click.UsageError("put -- before the command, and give at most one space file")
    written = read_definition(files[0]) if files else {}
    if options["minimize"] or options["maximize"]:
        written["minimize"] = written["maximize"] = False
    if options["response"] or options["pattern"]:
        written = {key: written[key] for key in written.keys() - {"response", "pattern"}}
    given = {
        key: value for key, value in options.items() if value is not None and value is not False
    }
    if options["timeout"]:
        given["timeout"] = seconds("--timeout", options["timeout"])
    return {
        **written,
        **given,
        "command": options["program"] or written.get("command"),
        "factors": written.get("factors", {}) | assignments("--param", options["param"]),
        "env": written.get("env", {}) | assignments("--env", options["env"]),
        "constraints": [*written.get("constraints", ()), *options["constraint"]],
        "record": written.get("record", True) and not options["no_record"],
    }


def _subject(settings: dict[str, Any]) -> "tuple[Space, Command | None]":
    from counterd.inputs.tables.files import read_table
    from counterd.studies.explore.replay import Replay
    from counterd.studies.explore.sources import Command
    from counterd.studies.explore.space import Space

    if "replay" in settings:
        if settings["factors"] or settings["command"]:
            raise click.UsageError("--replay takes its factors from the table, and runs no command")
        table = read_table(settings["replay"])
        return Replay(table, settings.get("response"), settings["constraints"]), None
    if not settings["factors"] or not settings["command"]:
        raise click.UsageError("give a space file, --param with a command after --, or --replay")
    space = Space(settings["factors"], settings["constraints"])
    source = Command(
        settings["command"],
        settings["env"],
        settings.get("response", "time"),
        settings.get("pattern"),
        settings.get("timeout"),
        settings["record"],
    )
    if exported := source.exported(space.names):
        warn(f"not in the command, so passed as environment variables: {', '.join(exported)}")
    return space, source


def _default_file(space: "Space", source: "Command", plan: dict[str, Any]) -> Path:
    """Named after the exploration, so that the same one resumes and another one does not."""
    from counterd.studies.explore.loop import digest

    described = [source.identity, repr(space.factors), repr(space.constraints), plan]
    return Path(f"explore-{digest(described)[:6]}.db")


def _executor(options: dict[str, Any]) -> "Executor":
    from counterd.studies.runner.executor import Executor

    if options["replay"]:
        return Executor()
    return chosen_executor(options["workers"], options["scheduler"], options["slurm"])
