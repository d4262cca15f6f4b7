import gc
from itertools import chain

import click

_LEAST_HZ = 0.01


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
@click.argument("program", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    program: tuple[str, ...],
    output: str | None,
    force: bool,
    name: str | None,
    pid: int | None,
    repeat: int,
    interval: float | None,
    sample_rate: float | None,
    events: str | None,
    gpu: str,
    quiet: bool,
) -> None:
    """Run a command, record it, and say what limits it.

    The command runs as it would without counterd, and counterd ends as it did.

    \b
    Example:
      counterd run -o job.db -- ./solver input.dat
      counterd run --pid 4242
    """
    gc.disable()  # until the job has started: collecting adds a tenth to the imports below
    from counterd.cli import runs
    from counterd.collectors.counters.names import parse_events
    from counterd.recording import session
    from counterd.recording.ranks import own_rank

    if bool(program) == (pid is not None):
        raise click.UsageError("give either a command after -- or --pid")
    if pid and (repeat > 1 or gpu in ("trace", "counters")):
        raise click.UsageError("--repeat and --gpu trace or counters need a command, not --pid")
    if interval != interval or sample_rate != sample_rate:
        raise click.UsageError("--interval and --sample-rate take numbers")
    if sample_rate and sample_rate < _LEAST_HZ:
        raise click.UsageError(f"--sample-rate takes 0, for none, or at least {_LEAST_HZ}")
    try:
        chosen = parse_events(events) if events else ()
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--events") from error
    if pid:
        session.check_attachable(pid)
    else:
        runs.check_runnable(program[0])
    rank = None if pid else own_rank()
    is_first = rank is None or rank.is_first_on_node
    options = session.Options(interval, sample_rate, chosen, gpu != "off", is_first, runs.warn)
    profiler = runs.gpu_profiler(gpu, program)
    run = runs.Runs(output, rank, force=force, quiet=quiet)
    if pid:
        run.attach(pid, name, options)
    later = (runs.gpu_profiler(gpu, program) for _ in range(repeat - 1))
    run.launch(program, name, repeat, options, chain([profiler], later))
