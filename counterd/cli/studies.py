"""What `explore`, `model` and `pwcet` share: a program after `--`, and files that they write."""

from collections.abc import Iterable
from pathlib import Path

import click

from counterd.base.errors import CounterdError


class WithProgram(click.Command):
    """Passes what follows `--` as `program`; click alone would mix it with the files before."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["program"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def check_outputs(
    inputs: Iterable[Path | None],
    *,
    runs: Path | None = None,
    table: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Before the work, so that a slip costs neither a file nor hours of runs."""
    from counterd.store.format import is_sqlite

    if plot:
        from counterd.report.plots import check_suffix

        check_suffix(plot)
    taken = list(filter(None, inputs))
    for path in filter(None, (runs, table, plot)):
        if not path.parent.is_dir():
            raise CounterdError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir():
            raise CounterdError(f"{path} is a folder; name a file")
        if any(_is_same(path, other) for other in taken):
            raise CounterdError(f"{path} is named twice and would be overwritten; choose another")
        if path is not runs and is_sqlite(path):
            raise CounterdError(f"{path} holds jobs, which would be lost; choose another name")
        taken.append(path)


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
