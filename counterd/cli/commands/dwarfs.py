"""`counterd dwarfs`: list and run the 13 Berkeley dwarfs."""

from pathlib import Path

import click

from counterd.base.outputs import check_distinct
from counterd.cli.output import json_option, print_json, warn
from counterd.cli.studies import check_plot
from counterd.studies.dwarfs.catalogue import DEFAULT_GROUP, SIZES


@click.group()
def command() -> None:
    """Characterise OpenCL and CUDA devices by the 13 Berkeley dwarfs.

    \b
    Example:
      counterd dwarfs run --size small --plot dwarfs.png
    """


@command.command("list")
@json_option
def list_dwarfs(as_json: bool) -> None:
    """List the dwarfs, their problems and their sizes.

    \b
    Example:
      counterd dwarfs list
    """
    from counterd.studies.dwarfs.view import catalogue_entries, catalogue_text

    if as_json:
        print_json({"dwarfs": catalogue_entries()})
    else:
        click.echo(catalogue_text())


@command.command("devices")
@json_option
def list_devices(as_json: bool) -> None:
    """List the devices, after building a kernel on each.

    \b
    Example:
      counterd dwarfs devices
    """
    from counterd.report.text import table
    from counterd.studies.dwarfs.discovery import dwarf_devices

    devices = dwarf_devices()
    if as_json:
        print_json({"devices": devices})
    else:
        rows = [
            (device.address, device.name, device.kind, device.problem or "works")
            for device in devices
        ]
        click.echo(table(("Address", "Name", "Kind", "State"), rows))


@command.command("run")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--size", type=click.Choice(SIZES, case_sensitive=False), default="medium", show_default=True
)
@click.option(
    "--device",
    "devices",
    multiple=True,
    help="An address, opencl, cuda, cpu, gpu or part of a name; may repeat. [default: all]",
)
@click.option("--work-group", type=int, default=DEFAULT_GROUP, metavar="ITEMS", show_default=True)
@click.option("--carveout", type=int, metavar="PERCENT", help="Shared memory to ask for (CUDA).")
@click.option("--repeat", type=int, default=5, show_default=True, help="At least so many times.")
@click.option("--counters", is_flag=True, help="Label by a second run under ncu (CUDA).")
@click.option("--no-label", is_flag=True, help="Run with no recorder beside it.")
@click.option("--bare", is_flag=True, help="Print only the kernel seconds, and keep no file.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="dwarfs.db",
    show_default=True,
    help="The job file, to which the runs and all their launches are added.",
)
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="A png, svg, pdf or html file."
)
@json_option
def run_command(
    names: tuple[str, ...],
    size: str,
    devices: tuple[str, ...],
    work_group: int,
    carveout: int | None,
    repeat: int,
    counters: bool,
    no_label: bool,
    bare: bool,
    output: Path,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Run dwarfs (all, if none is named), verify them and say what limits each.

    The exit status is 1 unless all of them verify.

    \b
    Example:
      counterd dwarfs run --size small --plot dwarfs.png
      counterd dwarfs run spectral --device cuda --work-group 256 --carveout 50
    """
    from counterd.cli.progress import progress
    from counterd.studies.dwarfs import view
    from counterd.studies.dwarfs.study import run_dwarfs

    kept_in = None if bare else output
    check_distinct([kept_in, plot])
    picture = check_plot(plot, (), private=bool(kept_in))
    with progress("Dwarfs", quiet=bare) as update:
        runs = run_dwarfs(
            names,
            size,
            devices=devices,
            work_group=work_group,
            carveout=carveout,
            repeats=repeat,
            label=not (no_label or bare),
            counters=counters,
            output=kept_in,
            progress=update,
        )
    if as_json:
        print_json({"runs": runs, "file": kept_in})
    elif bare:
        click.echo("\n".join(f"{run.seconds:.9f}" for run in runs if run.verified))
    else:
        click.echo(view.runs_text(runs))
        if not no_label and any(run.verified and not run.label for run in runs):
            warn("kernels this short get no label, as launching them dominates; try a larger size")
        if any(run.repeats for run in runs):
            warn(f"recorded in {output}")
    for run in runs:
        if run.problem or not run.verified:
            warn(f"{run.dwarf} on {run.address}: {run.problem or 'its answer is wrong'}")
    if picture:
        view.save_plot(runs, picture)
    if not all(run.verified for run in runs):
        raise SystemExit(1)
