"""What the studies' commands share: a program after `--`, `--plot`, and the values of options."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import PLOT_KINDS
from counterd.base.outputs import Output, check_output

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class WithProgram(click.Command):
    """Passes what follows `--` as `program`; click alone would mix it with the files before."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["program"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def check_plot(
    path: Path | None, inputs: Iterable[Path | None], *, private: bool = False
) -> Output | None:
    return check_output(path, PLOT_KINDS, inputs, private=private) if path else None


def confirm_running_again() -> None:
    """Asks only at a terminal, so that a batch script goes on."""
    if sys.stdin and sys.stdin.isatty():
        question = (
            "Recorded commands will run again, dozens of times, in this folder. "
            "They may overwrite their earlier results. Go on?"
        )
        click.confirm(question, abort=True, err=True)


def pairing_options(rounds: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The options of the commands that run jobs side by side."""
    options = (
        click.option(
            "--cpus", type=_cpu_list, metavar="LIST", help="The victim's CPUs, such as 0-3."
        ),
        click.option(
            "--neighbour-cpus", type=_cpu_list, metavar="LIST", help="The neighbour's CPUs."
        ),
        click.option(
            "--threads",
            type=click.IntRange(min=1),
            help="Cores for each job.  [default: half of those that share a cache]",
        ),
        click.option("--class", "size_class", default="W", show_default=True, help="The NPB size."),
        click.option(
            "--rounds",
            "most_rounds",
            type=click.IntRange(min=4),
            default=rounds,
            show_default=True,
            help="The most repeats of one pair.",
        ),
        click.option(
            "--timeout",
            "timeout_s",
            type=click.FloatRange(0, 1e7, min_open=True),
            metavar="SECONDS",
            help="Stop if one run takes longer.",
        ),
    )

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _cpu_list(text: str) -> list[int]:
    from counterd.collectors.machine import parse_cpu_list

    return sorted(set(parse_cpu_list(text)))


def assignments(option: str, texts: Iterable[str]) -> dict[str, str]:
    """The values of a repeated `--option NAME=VALUE`."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name := name.strip()) or not equals:
            raise CounterdError(f"{option} {text}: write it as NAME=VALUE")
        if name in found:
            raise CounterdError(f"{option} {name} is given twice; keep one")
        found[name] = value
    return found


def seconds(option: str, text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", text.strip().lower())
    if not found or found[2] not in _SECONDS or not float(found[1]):
        raise CounterdError(f"{option} {text}: write a time such as 90, 30s, 10m or 2h")
    return float(found[1]) * _SECONDS[found[2]]


def share(option: str, text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", text.strip())
    if not found or not 0 < (value := float(found[1]) / (100 if found[2] else 1)) < 1:
        raise CounterdError(f"{option} {text}: write a share under 100%, such as 5% or 0.05")
    return value
