"""`counterd npb`: list and run the NAS Parallel Benchmarks."""

from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn


@click.group()
def command() -> None:
    """Run the NAS Parallel Benchmarks as recorded jobs.

    \b
    Example:
      counterd npb run cg mg --class A
    """


@command.command("list")
@json_option
def list_benchmarks(as_json: bool) -> None:
    """List the benchmarks, and the memory that each class needs.

    \b
    Example:
      counterd npb list
    """
    from counterd.studies.calibration.suite_view import kernel_entries, kernels_text

    if as_json:
        print_json({"kernels": kernel_entries()})
    else:
        click.echo(kernels_text())


@command.command("run")
@click.argument("kernels", metavar="[KERNEL]...", nargs=-1)
@click.option("--class", "size_class", default="A", metavar="S|W|A|B|C", show_default=True)
@click.option("--threads", type=int, help="[default: the CPUs allotted; 1 with --launcher]")
@click.option(
    "--bin-dir",
    type=click.Path(path_type=Path),
    help="Run the official programs in this folder, such as cg.A.x.",
)
@click.option("--launcher", metavar="COMMAND", help="Starts an MPI program: 'mpirun -np 4'.")
@click.option(
    "--at-least",
    type=float,
    default=0,
    metavar="SECONDS",
    help="Repeat the timed region for so long, and give its mean.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="npb.db",
    show_default=True,
    help="The job file, to which the runs are added.",
)
@json_option
def run_benchmarks(
    kernels: tuple[str, ...],
    size_class: str,
    threads: int | None,
    bin_dir: Path | None,
    launcher: str | None,
    at_least: float,
    output: Path,
    as_json: bool,
) -> None:
    """Run benchmarks (all, if none is named), verify them and say what limits each.

    The exit status is 1 unless all of them verify.

    \b
    Example:
      counterd npb run --class W
      counterd npb run cg --class B --bin-dir NPB3.4-MPI/bin --launcher 'mpirun -np 4'
    """
    from counterd.cli.progress import progress
    from counterd.studies.calibration.suite import run_npb
    from counterd.studies.calibration.suite_view import runs_text

    with progress("NPB") as update:
        runs = run_npb(
            kernels,
            size_class,
            threads=threads,
            bin_dir=bin_dir,
            launcher=launcher,
            at_least_s=at_least,
            output=output,
            progress=update,
        )
    if as_json:
        print_json({"runs": [run.to_dict() for run in runs], "file": output})
    else:
        click.echo(runs_text(runs, uses_mpi=bool(launcher)))
        if not bin_dir and any(run.label == "unknown" for run in runs):
            warn("a run that short gets no label; add --at-least 1, or choose a larger class")
        warn(f"recorded in {output}")
    for run in runs:
        if run.problem:
            outcome = "is in doubt" if run.label else "gave no result"
            warn(f"{run.kernel}.{run.size_class} {outcome}: {run.problem}")
    if not all(run.verified and not run.problem for run in runs):
        raise SystemExit(1)
