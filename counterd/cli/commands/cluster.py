from pathlib import Path

import click

from counterd.cli.output import json_option, print_json, warn_skipped
from counterd.cli.studies import check_plot


@click.command("cluster")
@click.argument("paths", metavar="JOB...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the map and the heat map: a page (.html) or a picture (.png, .svg, .pdf).",
)
@click.option("--max-groups", type=click.IntRange(1, 100), default=20, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seed of the fits.")
@json_option
def command(
    paths: tuple[Path, ...], output: Path | None, max_groups: int, seed: int, as_json: bool
) -> None:
    """Group jobs that behave alike, and name each group.

    JOB is a job file, a folder of them, or another tool's output.

    \b
    Example:
      counterd cluster jobs/ -o groups.html
    """
    from counterd.cli.progress import progress
    from counterd.studies.cluster.study import cluster
    from counterd.studies.cluster.view import clustering_text, save_clustering

    plot = check_plot(output, paths)
    with progress("Reading") as update:
        found = cluster(paths, max_groups=max_groups, seed=seed, progress=update)
    for problem in found.skipped:
        warn_skipped(problem)
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(clustering_text(found))
    if plot:
        save_clustering(found, plot)
