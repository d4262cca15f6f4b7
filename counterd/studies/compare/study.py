"""What changed between two runs, or two sets of runs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath
from counterd.base.plain import plain
from counterd.base.words import plural
from counterd.classifiers.ratios import Mean, beyond_noise, ratio
from counterd.inputs.jobs import open_jobs
from counterd.studies.compare.lines import LineChange, changed_lines
from counterd.studies.compare.pairing import pairs, some
from counterd.studies.compare.runs import ELAPSED, OWN_TIME, Run, run_of
from counterd.studies.runner.journal import of_latest_builds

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

    @property
    def run_time(self) -> str:
        """The row that tells which side is faster."""
        return OWN_TIME if self.change(OWN_TIME) else ELAPSED

    def change(self, name: str = ELAPSED) -> Change | None:
        return next((change for change in self.changes if change.name == name), None)


@dataclass(frozen=True)
class Comparison:
    """One entry for each program that both sides ran."""

    jobs: tuple[JobComparison, ...]
    warnings: tuple[str, ...]
    unchecked: tuple[str, ...] = ()  # what could not be compared, and so may hide a regression

    def regressions(self, percent: float, quantity: str | None = None) -> list[str]:
        """Why B cannot be shown to be sound: it fails, part of it is missing, or it is worse."""
        found = list(self.unchecked)
        for job in self.jobs:
            if problem := _regression(job, percent, quantity or job.run_time):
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

    def read(side: str, paths: AnyPath | Iterable[AnyPath]) -> list[Run]:
        def pass_over(problem: str) -> None:
            unchecked.append(f"part of {side} could not be read: {problem}")
            if skipped:
                skipped(problem)

        jobs = open_jobs(paths, skipped=pass_over if skipped else None, needs_named=True)
        current, replaced = of_latest_builds(jobs, run_of)
        if replaced:
            warnings.append(f"left out: {plural(replaced, 'run')} of an earlier build in {side}")
        return current

    before, after = read("A", a), read("B", b)
    if not before or not after:
        raise CounterdError("each side of a comparison needs at least one job")
    jobs = []
    for name, runs_a, runs_b in pairs(before, after, warnings, unchecked):
        warnings += _warnings(name, runs_a, runs_b)
        changes = _changes(_usable(runs_a), _usable(runs_b))
        lines = changed_lines(*([run.lines for run in _usable(runs)] for runs in (runs_a, runs_b)))
        jobs.append(JobComparison(name, _side(runs_a), _side(runs_b), tuple(changes), lines))
    if not any(run.values for run in (*before, *after)):
        raise CounterdError("neither side has times or counts; record both with `counterd run`")
    if not any(job.changes for job in jobs):
        raise CounterdError("A and B measured nothing in common; record both in the same way")
    return Comparison(tuple(jobs), tuple(dict.fromkeys(warnings)), tuple(unchecked))


def _usable(runs: list[Run]) -> list[Run]:
    """A run that crashed early would look fast."""
    return [run for run in runs if not run.failed] or runs


def _side(runs: list[Run]) -> Side:
    used = _usable(runs)
    ((label, _),) = Counter(run.label for run in used).most_common(1)
    count = used[0].elapsed.runs if len(used) == 1 and used[0].elapsed else len(used)
    failed = sum(run.failed for run in runs)
    return Side(count, failed, label, 0 if failed == len(runs) else count)


def _changes(a: list[Run], b: list[Run]) -> Iterator[Change]:
    in_b = {key for run in b for key in run.values}
    keys = list(dict.fromkeys(key for run in a for key in run.values if key in in_b))
    own = "cost", OWN_TIME
    asked = [key for key in (("cost", ELAPSED), own) if key in keys]
    keys = [key for key in keys if key not in asked]
    if own in asked and not any(run.neighbour in ("cpu", "hypervisor") for run in (*a, *b)):
        asked.remove(own)
    keys = asked + keys
    means = [(_mean(a, key), _mean(b, key)) for key in keys]
    ratios = [ratio(*pair) for pair in means]
    # The run time is the question asked, so the number of other rows does not count against it.
    changed = [beyond_noise([each])[0] for each in ratios[: len(asked)]]
    changed += beyond_noise(ratios[len(asked) :])
    for (kind, name), (old, new), found, is_real in zip(keys, means, ratios, changed, strict=True):
        yield Change(name, kind, old.value, new.value, found.value, found.low, found.high, is_real)


def _mean(runs: Sequence[Run], key: tuple[str, str]) -> Mean:
    if key == ("cost", ELAPSED) and len(runs) == 1 and runs[0].elapsed:
        return runs[0].elapsed
    return Mean.of([run.values[key] for run in runs if key in run.values])


def _warnings(name: str, a: list[Run], b: list[Run]) -> Iterator[str]:
    for condition, meaning in _CONDITIONS.items():
        known = [sorted({v for run in runs if (v := run.conditions[condition])}) for runs in (a, b)]
        if all(known) and len({*known[0], *known[1]}) > 1:
            yield f"{meaning} ({condition}): {some(known[0])} in A; {some(known[1])} in B"
    for side, runs in (("A", a), ("B", b)):
        if failed := [run for run in runs if run.failed]:
            fate = "left out" if len(failed) < len(runs) else "compared all the same"
            how = failed[0].ending or "cut short"
            yield f"{name}: {plural(len(failed), 'run')} of {side} failed ({how}); {fate}"
        if disturbed := sum(bool(run.neighbour) for run in runs):
            yield f"{name}: a neighbour slowed {plural(disturbed, 'run')} of {side}"
        if len({run.command for run in runs}) > 1:
            yield f"{name}: the runs of {side} have different commands, and are taken as repeats"
    if {run.uuid for run in a if run.uuid} & {run.uuid for run in b}:
        yield f"{name}: A and B hold the same recording"
    events = [{n for run in runs for kind, n in run.values if kind == "count"} for runs in (a, b)]
    for side, alone in (("A", events[0] - events[1]), ("B", events[1] - events[0])):
        if alone and not any(run.failed for run in (*a, *b)):
            yield f"the events differ: only {side} counted {some(sorted(alone))}"
