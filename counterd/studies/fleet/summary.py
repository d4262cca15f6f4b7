"""What an archive of jobs adds up to."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath, as_paths
from counterd.base.plain import plain
from counterd.inputs.jobs import Progress
from counterd.studies.fleet.index import Contents, Index, without_collection
from counterd.studies.fleet.pairs import Loss, Pair, find_pairs
from counterd.studies.fleet.period import Moment, Period
from counterd.studies.fleet.records import JobRecord, distinct
from counterd.studies.runner.executor import Executor

_HOUR, _STEPS = 3600, 120
_SHORTEST_LOAD_S = 0.01


class Share(NamedTuple):
    """A group of jobs. None: it is known of none of them."""

    name: str | None
    jobs: int
    core_hours: float | None
    unused_core_hours: float | None
    unused_share: float | None  # of the core-hours of the jobs of which it is known
    slowed_jobs: int
    lost_core_hours: float | None
    label: str  # that with the most core-hours


class Load(NamedTuple):
    """The mean number of cores held under each label, between `times`."""

    times: list[float]
    cores: dict[str, list[float]]


@dataclass(frozen=True)
class Fleet:
    """docs/fleet.md describes each field. Lists have their largest entry first."""

    since: float | None
    until: float | None
    jobs: int
    hosts: int
    core_hours: float | None
    unused_core_hours: float | None
    unused_share: float | None
    slowed_jobs: int
    lost_hours: float | None
    lost_core_hours: float | None
    by_label: list[Share]
    by_user: list[Share]
    by_application: list[Share]
    by_cause: list[Share]
    pairs: list[Pair]
    load: Load
    notes: list[str]
    skipped: list[str]
    files: int
    files_read: int
    sources: list[Path] = field(compare=False)  # its page is as private as they are

    def to_dict(self) -> dict[str, Any]:
        """As `counterd report --since ... --json` prints it."""
        document: dict[str, Any] = plain(self)
        del document["sources"]
        return document


class _Part(NamedTuple):
    """What a record did within the period. Amounts are in core-hours."""

    job: JobRecord
    cores: float
    held: float
    unused: float | None
    lost: float | None
    lost_s: float


def fleet(
    paths: AnyPath | Iterable[AnyPath],
    since: Moment = None,
    until: Moment = None,
    *,
    executor: Executor | None = None,
    progress: Progress = lambda *_: None,
) -> Fleet:
    """Add up the jobs in these folders. `since` and `until` are as `7d`, or dates."""
    period, executor, named = Period.between(since, until), executor or Executor(), as_paths(paths)
    notes: list[str] = []
    with Index(notes.append) as index:
        contents = index.read(named, executor, progress)
    if not contents.records:
        why = contents.skipped[0] if contents.skipped else "name a folder of job files"
        raise CounterdError(f"no job can be read in {', '.join(map(str, named[:3]))}: {why}")
    with without_collection():
        return _add_up(contents, period, notes, [path.absolute() for path in named])


def _add_up(contents: Contents, period: Period, notes: list[str], sources: list[Path]) -> Fleet:
    records = distinct(sorted(contents.records, key=attrgetter("path")))
    parts = [_part(record, period) for record in records if period.holds(record)]
    slowed = [part for part in parts if part.job.cause]
    pairs, unexamined = find_pairs([Loss(part.job, part.lost or 0.0) for part in slowed], records)
    total = _share(None, parts)
    longest_waits = {part.job.whole: part.lost_s for part in sorted(slowed, key=lambda p: p.lost_s)}
    first = min((part.job.start for part in parts), default=None)
    last = max((part.job.end for part in parts), default=None)
    return Fleet(
        since=period.since if math.isfinite(period.since) else first,
        until=period.until if math.isfinite(period.until) else last,
        jobs=total.jobs,
        hosts=len({part.job.host for part in parts} - {None}),
        core_hours=total.core_hours,
        unused_core_hours=total.unused_core_hours,
        unused_share=total.unused_share,
        slowed_jobs=total.slowed_jobs,
        lost_hours=None if total.lost_core_hours is None else sum(longest_waits.values()) / _HOUR,
        lost_core_hours=total.lost_core_hours,
        by_label=_shares(parts, "label"),
        by_user=_shares(parts, "user"),
        by_application=_shares(parts, "application"),
        by_cause=sorted(_shares(slowed, "cause"), key=lambda each: -(each.lost_core_hours or 0)),
        pairs=pairs,
        load=_load(parts, max(first or 0, period.since), min(last or 0, period.until)),
        notes=[*_caveats(parts, unexamined), *notes],
        skipped=contents.skipped,
        files=contents.files,
        files_read=contents.files_read,
        sources=sources,
    )


def _part(job: JobRecord, period: Period) -> _Part:
    """A job that crosses an end of the period counts in proportion."""
    seconds, used = period.seconds_of(job), job.cpus_used
    cores, hours = job.cores or used or 0.0, seconds / _HOUR
    unused = None if job.cores is None or used is None else max(0.0, cores - used) * hours
    lost_s = job.lost_s and job.lost_s * seconds / (job.end - job.start or 1)
    lost = cores * lost_s / _HOUR if job.is_judged else None
    return _Part(job, cores, cores * hours, unused, lost, lost_s)


def _shares(parts: Sequence[_Part], grouped_by: str) -> list[Share]:
    groups: dict[str | None, list[_Part]] = defaultdict(list)
    name_of = attrgetter(grouped_by)
    for part in parts:
        groups[name_of(part.job)].append(part)
    shares = [_share(name, members) for name, members in groups.items()]
    return sorted(shares, key=lambda share: -(share.core_hours or 0))


def _share(name: str | None, parts: Sequence[_Part]) -> Share:
    labels: dict[str, float] = defaultdict(float)
    for part in parts:
        labels[part.job.label] += part.held
    unused = [part.unused for part in parts if part.unused is not None]
    allotted = sum(part.held for part in parts if part.unused is not None)
    lost = [part.lost for part in parts if part.lost is not None]
    is_known = not parts or any(p.cores or p.job.cpus_used is not None for p in parts)
    return Share(
        name,
        jobs=len({part.job.whole for part in parts}),
        core_hours=sum(labels.values(), 0.0) if is_known else None,
        unused_core_hours=sum(unused) if unused else None,
        unused_share=sum(unused) / allotted if allotted else None,
        slowed_jobs=len({part.job.whole for part in parts if part.job.cause}),
        lost_core_hours=sum(lost) if lost else None,
        label=max(labels, key=labels.__getitem__, default="unknown"),
    )


def _load(parts: Sequence[_Part], first: float, last: float) -> Load:
    if not parts or last - first < _SHORTEST_LOAD_S:
        return Load([], {})
    spans = defaultdict(list)
    for part in parts:
        spans[part.job.label].append((part.job.start - first, part.job.end - first, part.cores))
    edges, cores = np.linspace(0, last - first, _STEPS + 1), {}
    for label, rows in spans.items():
        starts, ends, held = np.array(rows).T
        moments = np.concatenate([starts, ends])
        order = moments.argsort()
        level = np.concatenate([held, -held])[order].cumsum()
        so_far = np.concatenate([[0], (level[:-1] * np.diff(moments[order])).cumsum()])
        means = np.diff(np.interp(edges, moments[order], so_far)) / np.diff(edges)
        cores[label] = means.clip(0).round(3).tolist()
    return Load((first + edges).tolist(), cores)


def _caveats(parts: Sequence[_Part], unexamined_core_hours: float) -> list[str]:
    tests: dict[str, Callable[[JobRecord], bool]] = {
        "no cores of their own (ranks, imports), so only their CPU time counts": (
            lambda job: job.cores is None and job.cpus_used is not None
        ),
        "no measure of CPU use, so they add no core-hours": (
            lambda job: job.cores is None and job.cpus_used is None
        ),
        "no verdict on neighbours, so they may have lost time too": lambda job: not job.is_judged,
        "no end yet, so they count as far as they were recorded": lambda job: not job.finished,
        "no start time, so they count as ending when their files were written": (
            lambda job: not job.is_dated
        ),
    }
    counts = {why: len({p.job.whole for p in parts if test(p.job)}) for why, test in tests.items()}
    notes = [f"{count:,} of the jobs had {why}" for why, count in counts.items() if count]
    if unexamined_core_hours:
        notes.append(
            f"no culprit was sought for {unexamined_core_hours:,.1f} of the lost core-hours;"
            " a shorter period or a smaller folder has room for all"
        )
    return notes
