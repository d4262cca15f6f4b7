"""The user's lines whose time changed between two sets of runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from statistics import fmean, variance
from typing import NamedTuple

from counterd.base.words import duration
from counterd.report.verdict import Verdict
from counterd.report.wording.lines import shortened, source_place
from counterd.store.queries.stacks import stacks_by_step
from counterd.store.reader import Job
from counterd.store.stacks import SOURCE_FILES

_LEAST_OF_THE_RUN, _LEAST_OF_THE_LINE, _STANDARD_ERRORS = 0.03, 0.15, 3
_MOST_FACTOR_IF_MOVED, _FAVOUR_IF_UNMOVED, _IF_ALSO_CHANGED = 1.5, 1.25, 0.01
_MOST_SHOWN = 6


class LineChange(NamedTuple):
    """A side is None where the line took too little time to be listed, or does not exist."""

    file: str | None
    line: int | None
    function: str
    a_s: float | None
    b_s: float | None


class _Place(NamedTuple):
    file: str | None
    function: str
    line: int | None


class RunLines(NamedTuple):
    own_s: float
    samples: int
    shares: Mapping[_Place, float]
    sizes: Mapping[str, int]  # of the source files


class _Time(NamedTuple):
    place: _Place
    seconds: float
    variance: float


def lines_of(job: Job, verdict: Verdict) -> RunLines | None:
    if not verdict.lines or not verdict.elapsed_s:
        return None
    return RunLines(
        verdict.elapsed_s * (1 - (verdict.time.cpu_wait or 0)),
        sum(row.samples for row in stacks_by_step(job, len(job.tick_ends) or 1)) or 1,
        {_Place(each.file, each.function, each.line): each.share for each in verdict.lines},
        {file: size for file, (size, _) in (job.fact(SOURCE_FILES) or {}).items()},
    )


def changed_lines(
    runs_a: Sequence[RunLines | None], runs_b: Sequence[RunLines | None]
) -> tuple[LineChange, ...]:
    """The largest change first. It must stand out from the noise of sampling and of the runs."""
    a, b = ([run for run in runs if run] for runs in (runs_a, runs_b))
    # A side without debug information has no lines to set against the other's.
    has_lines = {any(place.line for run in runs for place in run.shares) for runs in (a, b)}
    if not a or not b or len(has_lines) > 1:
        return ()
    least_s = _LEAST_OF_THE_RUN * max(fmean(run.own_s for run in runs) for runs in (a, b))
    changes = []
    for before, after in _pairs(a, b):
        known = [each for each in (before, after) if each]
        change_s = abs((after.seconds if after else 0) - (before.seconds if before else 0))
        noise_s = _STANDARD_ERRORS * math.sqrt(sum(each.variance for each in known))
        if change_s > max(least_s, noise_s, _LEAST_OF_THE_LINE * max(t.seconds for t in known)):
            file, function, line = known[-1].place
            seconds = (each.seconds if each else None for each in (before, after))
            changes.append((change_s, LineChange(file, line, function, *seconds)))
    return tuple(change for _, change in sorted(changes, key=lambda pair: -pair[0]))


def change_sentences(changes: Sequence[LineChange]) -> list[str]:
    sentences = []
    for file, line, function, a_s, b_s in changes[:_MOST_SHOWN]:
        name = None if function == "<module>" else shortened(function)
        where = " ".join(filter(None, [source_place(file, line), name]))
        if a_s and b_s:
            sentences.append(f"{where}: {duration(a_s)} -> {duration(b_s)}")
        else:
            sentences.append(f"{where}: {duration(a_s or b_s or 0)}, only in {'A' if a_s else 'B'}")
    hidden = len(changes) - len(sentences)
    return [*sentences, f"and {hidden} more (--json lists all)"] if hidden else sentences


def _times(runs: Sequence[RunLines]) -> Iterator[_Time]:
    for place in dict.fromkeys(place for run in runs for place in run.shares):
        shares = [(run, min(run.shares.get(place, 0.0), 1.0)) for run in runs]
        seconds = [share * run.own_s for run, share in shares]
        of_sampling = fmean(run.own_s**2 * p * (1 - p) / run.samples for run, p in shares)
        of_runs = variance(seconds) if len(runs) > 1 else 0.0
        yield _Time(place, fmean(seconds), max(of_sampling, of_runs) / len(runs))


def _pairs(
    a: Sequence[RunLines], b: Sequence[RunLines]
) -> Iterator[tuple[_Time | None, _Time | None]]:
    """Two versions may lie in different folders, or have different names."""
    times = list(_times(a)), list(_times(b))
    names_a, names_b = ({_base_name(each.place) for each in side} for side in times)
    functions = defaultdict[object, tuple[list[_Time], list[_Time]]](lambda: ([], []))
    for number, side in enumerate(times):
        for each in sorted(side, key=lambda each: each.place.line or 0):
            name = _base_name(each.place)
            key = name if name in names_a & names_b else None, each.place.function
            functions[key][number].append(each)
    for before, after in functions.values():
        sizes = {
            run.sizes.get(each.place.file or "")
            for runs, side in ((a, before), (b, after))
            for run in runs
            for each in side
        }
        yield from _aligned(before, after, is_edited=len(sizes - {None}) > 1)


def _aligned(
    before: list[_Time], after: list[_Time], *, is_edited: bool
) -> list[tuple[_Time | None, _Time | None]]:
    """An edit moves lines but keeps their order, so those of like time are taken for the same."""

    def likeness(one: _Time, other: _Time) -> float:
        less, more = sorted((one.seconds, other.seconds))
        if one.place.line == other.place.line:
            return _FAVOUR_IF_UNMOVED * less**2 / more
        if not is_edited:
            return 0.0
        return less**2 / more * (1 if more < _MOST_FACTOR_IF_MOVED * less else _IF_ALSO_CHANGED)

    @cache
    def best(first_a: int, first_b: int) -> tuple[float, tuple[tuple[int, int], ...]]:
        if first_a == len(before) or first_b == len(after):
            return 0.0, ()
        choices = [best(first_a + 1, first_b), best(first_a, first_b + 1)]
        if score := likeness(before[first_a], after[first_b]):
            rest_score, rest = best(first_a + 1, first_b + 1)
            choices.append((score + rest_score, ((first_a, first_b), *rest)))
        return max(choices)

    matches = dict(best(0, 0)[1])
    return [
        *((each, after[matches[n]] if n in matches else None) for n, each in enumerate(before)),
        *((None, each) for n, each in enumerate(after) if n not in matches.values()),
    ]


def _base_name(place: _Place) -> str:
    return (place.file or "").rpartition("/")[2]
