"""Which runs of one side are compared with which of the other."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.report.text import first_few
from counterd.studies.compare.runs import Run

_MOST_NAMED = 4


def pairs(
    before: list[Run], after: list[Run], warnings: list[str], unchecked: list[str]
) -> Iterator[tuple[str, list[Run], list[Run]]]:
    a, b = _by_program(before), _by_program(after)
    if len(a) == len(b) == 1:
        name = " and ".join(names := list(filter(None, {**a, **b}))) or "the job"
        if len(names) > 1:
            warnings.append(f"the names differ: {name} are taken as one program")
        yield from _by_command(name, before, after, warnings, unchecked)
        return
    if not a.keys() & b.keys():
        raise CounterdError(
            f"A holds {some(a)} and B holds {some(b)}, so nothing says what to compare with "
            "what; give one program's runs on each side, or the same names (run --name)"
        )
    for side, alone in (("A", a.keys() - b.keys()), ("B", b.keys() - a.keys())):
        if alone:
            warnings.append(f"left out, since only {side} has them: {some(sorted(alone))}")
    if missing := sorted(a.keys() - b.keys()):
        unchecked.append(f"B has no run of {some(missing)}")
    if failed := sorted(name for name in b.keys() - a.keys() if any(r.failed for r in b[name])):
        unchecked.append(f"runs that only B has failed: {some(failed)}")
    for name in a:
        if name in b:
            yield from _by_command(name or "the job", a[name], b[name], warnings, unchecked)


def _by_command(
    name: str, a: list[Run], b: list[Run], warnings: list[str], unchecked: list[str]
) -> Iterator[tuple[str, list[Run], list[Run]]]:
    """One program may run several benchmarks. Pooled, their difference would pass for noise.

    The arguments tell them apart, since the two sides may run the program from other folders.
    Arguments that the sides do not share, such as a seed or an output's name, mark repeats,
    unless several of them are themselves repeated.
    """
    if not {run.arguments for run in a} & {run.arguments for run in b}:
        a, b = _without_folders(a), _without_folders(b)
    in_a, in_b = ({run.arguments for run in runs} for runs in (a, b))
    shared = in_a & in_b
    is_a_suite = sum(n > 1 for n in Counter(run.arguments for run in a).values()) > 1
    if is_a_suite and not shared:
        unchecked.append(f"B has no run of {name} with {some(sorted(in_a))}")
    if len(in_a | in_b) == 1 or not shared:
        yield name, a, b
        return
    if missing := sorted(f"{name} {arguments}" for arguments in in_a - in_b):
        warnings.append(f"left out, since only A has them: {some(missing)}")
        unchecked.append(f"B has no run of {some(missing)}")
    if only_b := sorted(f"{name} {arguments}" for arguments in in_b - in_a):
        warnings.append(f"left out, since only B has them: {some(only_b)}")
    if added := [run for run in b if run.arguments not in shared and run.failed]:
        unchecked.append(f"{name}: {plural(len(added), 'run')} that only B has failed")
    for arguments in sorted(shared):
        own_a, own_b = ([run for run in runs if run.arguments == arguments] for runs in (a, b))
        yield f"{name} {arguments}".strip(), own_a, own_b


def _without_folders(runs: list[Run]) -> list[Run]:
    """Two checkouts hold the same scripts. Files of one name on one side stay apart."""
    short = {run.arguments: re.sub(r"\S*/", "", run.arguments) for run in runs}
    if len({*short.values()}) < len(short):
        return runs
    return [run._replace(arguments=short[run.arguments]) for run in runs]


def _by_program(runs: list[Run]) -> dict[str, list[Run]]:
    programs: dict[str, list[Run]] = {}
    for run in runs:
        programs.setdefault(run.program, []).append(run)
    return programs


def some(names: Iterable[str]) -> str:
    return first_few([name or "unnamed jobs" for name in names], _MOST_NAMED)
