"""What changed between two runs, or two sets of runs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath
from counterd.base.plain import plain
from counterd.base.words import plural
from counterd.classifiers.core.signals import parse_name
from counterd.classifiers.ratios import Mean, beyond_noise, ratio
from counterd.inputs.jobs import open_jobs
from counterd.report.judging import saved_verdict
from counterd.report.text import first_few
from counterd.store.counters import EventRow
from counterd.store.facts import ELAPSED_ERROR_S, MACHINE, RUNS, SCOPE, SOURCE
from counterd.store.queries.conditions import gpu_names, has_reading_below
from counterd.store.reader import Job
from counterd.studies.compare.lines import LineChange, RunLines, changed_lines, lines_of
from counterd.studies.runner.journal import has_failed, of_latest_builds
from counterd.verdict.machine import processor_name

ELAPSED = "elapsed_s"
_COSTS = (ELAPSED, "cpu_seconds", "peak_memory")
_ALWAYS_ON = 0.99  # a counter that ran for less of the time was multiplexed
_MOST_NAMED = 4
_TOO_UNCERTAIN = 2  # an interval that reaches this ratio shows nothing to be sound
_CONDITIONS = {
    "processor": "the machines differ",
    "host": "the machines differ",
    "kernel": "the machines differ",
    "GPU": "the machines differ",
    "CPUs allotted": "the resources differ",
    "measured by": "the counting modes differ",
    "mode": "the counting modes differ",
    "scope": "the counting modes differ",
    "counters": "the counting modes differ",
}


class Change(NamedTuple):
    """`ratio` is B over A, and `low` and `high` bound 90% of it. Two single runs have no bounds."""

    name: str
    kind: str  # cost, time (a share of it), metric or count
    a: float
    b: float
    ratio: float | None
    low: float | None
    high: float | None
    changed: bool | None  # beyond the noise between runs; None if that is not known


class Side(NamedTuple):
    runs: int
    failed: int  # runs that ended badly or were cut short
    label: str
    finished: int  # runs that ended well


@dataclass(frozen=True)
class JobComparison:
    name: str
    a: Side
    b: Side
    changes: tuple[Change, ...]
    lines: tuple[LineChange, ...] = ()

    def change(self, name: str = ELAPSED) -> Change | None:
        return next((change for change in self.changes if change.name == name), None)


@dataclass(frozen=True)
class Comparison:
    """One entry for each program that both sides ran."""

    jobs: tuple[JobComparison, ...]
    warnings: tuple[str, ...]
    unchecked: tuple[str, ...] = ()  # what could not be compared, and so may hide a regression

    def regressions(self, percent: float, quantity: str = ELAPSED) -> list[str]:
        """Why B cannot be shown to be sound: it fails, part of it is missing, or it is worse."""
        found = list(self.unchecked)
        for job in self.jobs:
            if problem := _regression(job, percent, quantity):
                found.append(f"{job.name}: {problem}")
        return found

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = plain(self)
        return document


def _regression(job: JobComparison, percent: float, quantity: str) -> str | None:
    if job.b.failed:
        return f"{plural(job.b.failed, 'run')} of B failed"
    if not job.a.finished:
        return "every run of A failed, so there is nothing to hold B to"
    if (change := job.change(quantity)) is None:
        known = ", ".join(each.name for each in job.changes[:30]) or "none"
        raise CounterdError(
            f"A and B do not both give {quantity!r} for {job.name}; they give: {known}"
        )
    if change.b <= change.a * (1 + percent / 100):
        if change.high and change.high > max(_TOO_UNCERTAIN, 1 + percent / 100):
            return f"{quantity} may be {change.high:.2g} times A's; record more runs to tell"
        return None
    rise = f"by {change.ratio - 1:.1%}" if change.ratio else "from nothing"
    doubt = ""
    if change.low and change.low <= 1:
        doubt = "; the runs vary too much to tell that from noise, so record more of them"
    return f"{quantity} rose {rise}, more than {percent:g}%{doubt}"


class _Run(NamedTuple):
    program: str  # empty for a job that has only its file's name
    command: str | None
    label: str
    failed: bool
    disturbed: bool
    values: dict[tuple[str, str], float]  # by kind and name
    lines: RunLines | None
    elapsed: Mean | None  # of `perf stat -r`, which gives a mean and its error
    conditions: dict[str, str | None]

    @property
    def arguments(self) -> str:
        return (self.command or "").partition(" ")[2]


def compare(
    a: AnyPath | Iterable[AnyPath],
    b: AnyPath | Iterable[AnyPath],
    *,
    skipped: Callable[[str], None] | None = None,
) -> Comparison:
    """Compare the jobs in `b` with those in `a`: files, folders, or lists of them.

    Jobs of one name are repeated runs. Where there are several names, like is compared with like.
    """
    warnings, unchecked = list[str](), list[str]()

    def read(side: str, paths: AnyPath | Iterable[AnyPath]) -> list[_Run]:
        def pass_over(problem: str) -> None:
            unchecked.append(f"part of {side} could not be read: {problem}")
            if skipped:
                skipped(problem)

        jobs = open_jobs(paths, skipped=pass_over if skipped else None, needs_named=True)
        current, replaced = of_latest_builds(jobs, _run)
        if replaced:
            warnings.append(f"left out: {plural(replaced, 'run')} of an earlier build in {side}")
        return current

    before, after = read("A", a), read("B", b)
    if not before or not after:
        raise CounterdError("each side of a comparison needs at least one job")
    jobs = []
    for name, runs_a, runs_b in _pairs(before, after, warnings, unchecked):
        warnings += _warnings(name, runs_a, runs_b)
        changes = _changes(_usable(runs_a), _usable(runs_b))
        lines = changed_lines(*([run.lines for run in _usable(runs)] for runs in (runs_a, runs_b)))
        jobs.append(JobComparison(name, _side(runs_a), _side(runs_b), tuple(changes), lines))
    if not any(run.values for run in (*before, *after)):
        raise CounterdError("neither side has times or counts; record both with `counterd run`")
    if not any(job.changes for job in jobs):
        raise CounterdError("A and B measured nothing in common; record both in the same way")
    return Comparison(tuple(jobs), tuple(dict.fromkeys(warnings)), tuple(unchecked))


def _run(job: Job) -> _Run:
    verdict, info = saved_verdict(job), job.info
    kinds: dict[str, Mapping[str, float | None]] = {
        "cost": {name: getattr(verdict, name) for name in _COSTS},
        "time": {f"time_{name}": share for name, share in verdict.time._asdict().items()},
        "metric": verdict.metrics,
        "count": {n: v for n, v in verdict.counts.items() if n not in verdict.metrics},
    }
    runs, error_s = job.fact(RUNS) or 1, job.fact(ELAPSED_ERROR_S)
    elapsed = None
    if info.elapsed_s and error_s is not None:
        elapsed = Mean(info.elapsed_s, runs, error_s**2 * runs)
    program = re.sub(r" #\d+$", "", info.name)
    file_name = source.path.rpartition("/")[2] if (source := job.fact(SOURCE)) else ""
    return _Run(
        "" if program == file_name else program,
        info.command,
        verdict.label,
        failed=has_failed(info),
        disturbed=bool(verdict.interference["detected"]),
        values={(k, n): v for k, own in kinds.items() for n, v in own.items() if v is not None},
        elapsed=elapsed,
        lines=lines_of(job, verdict),
        conditions=_conditions(job),
    )


def _conditions(job: Job) -> dict[str, str | None]:
    """None is "not known", which differs from nothing."""
    info, events = job.info, [e for e in job.rows("events", EventRow) if e.state == "counted"]
    modes = {e.mode if e.mode != "all" else parse_name(e.name).mode or "all" for e in events}
    is_partial = any((e.coverage or 1) < _ALWAYS_ON for e in events)
    multiplexed = is_partial or has_reading_below(job, _ALWAYS_ON)
    machine = job.fact(MACHINE)
    return {
        "processor": processor_name(job),
        "host": info.host,
        "kernel": machine.kernel if machine else None,
        "GPU": " and ".join(gpu_names(job)) or None,
        "CPUs allotted": f"{info.cpus:g}" if info.cpus else None,
        "measured by": f"counterd {info.origin}" if machine else info.origin,
        "mode": next(
            (f"{mode} only" for mode in ("user", "kernel") if mode in modes),
            "user and kernel" if events else None,
        ),
        "scope": "whole CPUs" if job.fact(SCOPE) == "system" else "the job alone",
        "counters": ("multiplexed" if multiplexed else "always on") if events else None,
    }


def _pairs(
    before: list[_Run], after: list[_Run], warnings: list[str], unchecked: list[str]
) -> Iterator[tuple[str, list[_Run], list[_Run]]]:
    a, b = _by_program(before), _by_program(after)
    if len(a) == len(b) == 1:
        name = " and ".join(filter(None, {**a, **b})) or "the job"
        yield from _by_command(name, before, after, warnings, unchecked)
        return
    if not a.keys() & b.keys():
        raise CounterdError(
            f"A holds {_some(a)} and B holds {_some(b)}, so nothing says what to compare with "
            "what; give one program's runs on each side, or the same names (run --name)"
        )
    for side, alone in (("A", a.keys() - b.keys()), ("B", b.keys() - a.keys())):
        if alone:
            warnings.append(f"left out, since only {side} has them: {_some(sorted(alone))}")
    if missing := sorted(a.keys() - b.keys()):
        unchecked.append(f"B has no run of {_some(missing)}")
    if failed := sorted(name for name in b.keys() - a.keys() if any(r.failed for r in b[name])):
        unchecked.append(f"runs that only B has failed: {_some(failed)}")
    for name in a:
        if name in b:
            yield from _by_command(name or "the job", a[name], b[name], warnings, unchecked)


def _by_command(
    name: str, a: list[_Run], b: list[_Run], warnings: list[str], unchecked: list[str]
) -> Iterator[tuple[str, list[_Run], list[_Run]]]:
    """One program may run several benchmarks. Pooled, their difference would pass for noise.

    The arguments tell them apart, since the two sides may run the program from other folders.
    Arguments that the sides do not share, such as a seed or an output's name, mark repeats.
    """
    in_a, in_b = ({run.arguments for run in runs} for runs in (a, b))
    shared = in_a & in_b
    if len(in_a | in_b) == 1 or not shared:
        yield name, a, b
        return
    if missing := sorted(f"{name} {arguments}" for arguments in in_a - in_b):
        warnings.append(f"left out, since only A has them: {_some(missing)}")
        unchecked.append(f"B has no run of {_some(missing)}")
    if only_b := sorted(f"{name} {arguments}" for arguments in in_b - in_a):
        warnings.append(f"left out, since only B has them: {_some(only_b)}")
    if added := [run for run in b if run.arguments not in shared and run.failed]:
        unchecked.append(f"{name}: {plural(len(added), 'run')} that only B has failed")
    for arguments in sorted(shared):
        own_a, own_b = ([run for run in runs if run.arguments == arguments] for runs in (a, b))
        yield f"{name} {arguments}".strip(), own_a, own_b


def _by_program(runs: list[_Run]) -> dict[str, list[_Run]]:
    programs: dict[str, list[_Run]] = {}
    for run in runs:
        programs.setdefault(run.program, []).append(run)
    return programs


def _some(names: Iterable[str]) -> str:
    return first_few([name or "unnamed jobs" for name in names], _MOST_NAMED)


def _usable(runs: list[_Run]) -> list[_Run]:
    """A run that crashed early would look fast."""
    return [run for run in runs if not run.failed] or runs


def _side(runs: list[_Run]) -> Side:
    used = _usable(runs)
    ((label, _),) = Counter(run.label for run in used).most_common(1)
    count = used[0].elapsed.runs if len(used) == 1 and used[0].elapsed else len(used)
    failed = sum(run.failed for run in runs)
    return Side(count, failed, label, 0 if failed == len(runs) else count)


def _changes(a: list[_Run], b: list[_Run]) -> Iterator[Change]:
    in_b = {key for run in b for key in run.values}
    keys = list(dict.fromkeys(key for run in a for key in run.values if key in in_b))
    means = [(_mean(a, key), _mean(b, key)) for key in keys]
    ratios = [ratio(*pair) for pair in means]
    # The run time is the question asked, so the number of other rows does not count against it.
    first = 1 if keys[:1] == [("cost", ELAPSED)] else 0
    changed = beyond_noise(ratios[:first]) + beyond_noise(ratios[first:])
    for (kind, name), (old, new), found, is_real in zip(keys, means, ratios, changed, strict=True):
        yield Change(name, kind, old.value, new.value, found.value, found.low, found.high, is_real)


def _mean(runs: Sequence[_Run], key: tuple[str, str]) -> Mean:
    if key == ("cost", ELAPSED) and len(runs) == 1 and runs[0].elapsed:
        return runs[0].elapsed
    return Mean.of([run.values[key] for run in runs if key in run.values])


def _warnings(name: str, a: list[_Run], b: list[_Run]) -> Iterator[str]:
    for condition, meaning in _CONDITIONS.items():
        known = [sorted({v for run in runs if (v := run.conditions[condition])}) for runs in (a, b)]
        if all(known) and len({*known[0], *known[1]}) > 1:
            yield f"{meaning} ({condition}): {_some(known[0])} in A; {_some(known[1])} in B"
    for side, runs in (("A", a), ("B", b)):
        if failed := sum(run.failed for run in runs):
            fate = "left out" if failed < len(runs) else "compared all the same"
            yield f"{name}: {plural(failed, 'run')} of {side} failed or did not finish; {fate}"
        if disturbed := sum(run.disturbed for run in runs):
            yield f"{name}: a neighbour slowed {plural(disturbed, 'run')} of {side}"
        if len({run.command for run in runs}) > 1:
            yield f"{name}: the runs of {side} have different commands, and are taken as repeats"
    events = [{n for run in runs for kind, n in run.values if kind == "count"} for runs in (a, b)]
    for side, alone in (("A", events[0] - events[1]), ("B", events[1] - events[0])):
        if alone:
            yield f"the events differ: only {side} counted {_some(sorted(alone))}"
