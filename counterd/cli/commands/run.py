import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from counterd.cli.output import verbose_option, warn

if TYPE_CHECKING:
    from counterd.recording.recorder import Recorder


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="The job file, or a folder for it. [default: job.db, or the next free name]",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--name", help="The job's name. [default: the program's]")
@click.option("--pid", type=click.IntRange(min=1), help="Follow a running process instead.")
@click.option(
    "--repeat", type=click.IntRange(1, 100_000), default=1, help="Run it so often, into one file."
)
@click.option(
    "--interval",
    type=click.FloatRange(0.001, 3600),
    metavar="SECONDS",
    help="Between readings. [default: 0.1, growing to 1]",
)
@click.option(
    "--sample-rate",
    type=click.FloatRange(0, 10_000),
    metavar="HZ",
    help="Timer samples per second of CPU time; 0 for none. [default: 409, falling to 17]",
)
@click.option("--events", metavar="LIST", help="Count these, by perf's names or raw codes.")
@click.option(
    "--gpu",
    type=click.Choice(["auto", "off", "trace", "counters"]),
    default="auto",
    help="trace: time every launch. counters: profile each kernel with ncu.",
)
@click.option("-q", "--quiet", is_flag=True, help="Do not print the verdict.")
@verbose_option
@click.argument("program", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    program: tuple[str, ...],
    output: str | None,
    pid: int | None,
    repeat: int,
    quiet: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Run a command, record it, and say what limits it.

    The command runs as it would without counterd, and counterd ends as it did.

    \b
    Example:
      counterd run -o job.db -- ./solver input.dat
      counterd run --pid 4242
    """
    gc.disable()  # until the job has started: collecting adds a tenth to the imports below
    from counterd import jobs
    from counterd.recording.launch import CannotRecord, CannotRun, end_as
    from counterd.recording.options import OptionError
    from counterd.recording.ranks import own_rank
    from counterd.recording.recorder import Recorder

    if bool(program) == (pid is not None):
        raise click.UsageError("give either a command after -- or --pid")
    if pid and (repeat > 1 or options["gpu"] in ("trace", "counters")):
        raise click.UsageError("--repeat and --gpu trace or counters need a command, not --pid")
    rank = None if pid else own_rank()
    speaks = rank is None or rank.rank == 0
    recorder = Recorder(warn, shows_verdict=speaks and not quiet)

    def greet() -> None:
        if not quiet:
            recorder.warn(f"recording process {pid} until it ends; Ctrl-C stops sooner")

    try:
        if pid:
            verdict = jobs.follow(pid, output, recorder, greet, **options)
        else:
            verdict = jobs.record(program, output, repeat=repeat, recorder=recorder, **options)
        if recorder.shows_verdict:
            from counterd.report.terminal import verdict_text

            click.echo(f"\n{verdict_text(verdict, verbose=verbose)}", err=True)
    except OptionError as error:
        raise click.UsageError(str(error)) from error
    except CannotRecord as error:
        if pid or repeat > 1:
            raise
        recorder.warn(f"{error}. The job runs, but is not recorded.")
        recorder.launcher.become(program)
    except CannotRun as error:
        warn(str(error))
        raise SystemExit(error.exit_code) from error
    except Exception as error:
        if recorder.exit_code is None:
            raise
        recorder.fail(error)
    if speaks and not recorder.has_failed:
        _tell_file(recorder, output)
    end_as(recorder.exit_code or 0)


def _tell_file(recorder: "Recorder", asked: str | None) -> None:
    """Even when quiet, if the user could not know its name."""
    path = recorder.path
    is_as_asked = asked is not None and (recorder.rank or Path(asked) == path)
    if path and (recorder.shows_verdict or not is_as_asked):
        runs = f"all {recorder.stored_runs} runs " if recorder.stored_runs > 1 else ""
        merging = f"; `counterd classify {path.parent}` merges all ranks" if recorder.rank else ""
        recorder.warn(f"recorded {runs}in {path}{merging}")
