"""What an archive of jobs adds up to."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from counterd.base.paths import AnyPath, as_paths
from counterd.base.plain import plain
from counterd.inputs.jobs import Progress
from counterd.studies.fleet.index import without_collection
from counterd.studies.fleet.ledger import HOUR_S, Amounts, Coded, Ledger
from counterd.studies.fleet.pairs import Loss, Pair, find_pairs
from counterd.studies.fleet.period import Moment, Period
from counterd.studies.fleet.records import JobRecord
from counterd.studies.fleet.sources import Sources, read_sources
from counterd.studies.fleet.wholes import whole_jobs
from counterd.studies.fleet.worst import JobRow, Ranking, Saving, WorstUser, largest
from counterd.studies.runner.executor import Executor

_STEPS, _MOST_GROUPS = 120, 20_000
_SHORTEST_LOAD_S = 0.01
_NOT_IN_JSON = ("sources", "ledger")

Names = str | Collection[str]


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
    memory_gib_hours: float | None
    unused_memory_gib_hours: float | None
    gpu_hours: float | None
    unused_gpu_hours: float | None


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
    memory_gib_hours: float | None
    unused_memory_gib_hours: float | None
    gpu_hours: float | None
    unused_gpu_hours: float | None
    slowed_jobs: int
    lost_hours: float | None
    lost_core_hours: float | None
    findings: list[Saving]
    worst_users: list[WorstUser]
    worst_jobs: list[JobRow]
    by_label: list[Share]
    by_user: list[Share]
    by_account: list[Share]
    by_partition: list[Share]
    by_state: list[Share]
    by_application: list[Share]
    by_cause: list[Share]
    pairs: list[Pair]
    load: Load
    filters: dict[str, list[str]]
    notes: list[str]
    skipped: list[str]
    files: int
    files_read: int
    sources: list[Path] = field(compare=False)  # its page is as private as they are
    ledger: Ledger = field(compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """As `counterd report --since ... --json` prints it."""
        names = (each.name for each in fields(self) if each.name not in _NOT_IN_JSON)
        return {name: plain(getattr(self, name)) for name in names}


def fleet(
    paths: AnyPath | Iterable[AnyPath],
    since: Moment = None,
    until: Moment = None,
    *,
    user: Names = (),
    account: Names = (),
    partition: Names = (),
    cluster: Names = (),
    label: Names = (),
    sacct: bool | None = None,
    executor: Executor | None = None,
    progress: Progress = lambda *_: None,
) -> Fleet:
    """Add up the jobs in these folders and files. `since` and `until` are as `7d`, or dates.

    Where there is an `sacct`, it completes the daemon's records. With True it adds all other jobs.
    """
    period, named = Period.between(since, until), as_paths(paths)
    given = dict(user=user, account=account, partition=partition, cluster=cluster, label=label)  # noqa: C408
    filters = {key: [n] if isinstance(n, str) else list(n) for key, n in given.items() if n}
    sources = read_sources(named, period, sacct, executor or Executor(), progress)
    with without_collection():
        return _add_up(sources, period, filters, [path.absolute() for path in named])


def _add_up(
    sources: Sources, period: Period, filters: dict[str, list[str]], paths: list[Path]
) -> Fleet:
    jobs, twins = whole_jobs(sources.records, sources.rows)
    ledger = Ledger(jobs, sources.rows, period, filters)
    records = [record for record in sources.records if record.whole not in twins]
    wholes = {job.whole for job in ledger.recorded()}
    parts = [record for record in records if record.whole in wholes]
    pairs, unexamined = find_pairs(_losses(parts, period), records)
    (total,) = _shares(ledger, Coded(np.zeros(len(ledger), np.intp), [None])) or [_NO_JOBS]
    groups = {name: _shares(ledger, coded) for name, coded in ledger.texts.items()}
    first, last = (ledger.starts.min(), ledger.ends.max()) if len(ledger) else (None, None)
    notes, ranking = _caveats(ledger, unexamined), Ranking(ledger)
    notes += [
        f"only the {_MOST_GROUPS:,} largest are listed by {name}"
        for name, shares in groups.items()
        if len(shares) == _MOST_GROUPS
    ]
    slowed = [each for each in groups["cause"] if each.name]
    return Fleet(
        since=period.since if math.isfinite(period.since) else plain(first),
        until=period.until if math.isfinite(period.until) else plain(last),
        hosts=len({part.host for part in parts} - {None}),
        **{key: value for key, value in total._asdict().items() if key not in ("name", "label")},
        lost_hours=None if total.lost_core_hours is None else float(np.nansum(ledger.lost_hours)),
        findings=ranking.findings(),
        worst_users=ranking.worst_users(),
        worst_jobs=ranking.worst_jobs(),
        by_label=groups["label"],
        by_user=groups["user"],
        by_account=groups["account"],
        by_partition=groups["partition"],
        by_state=groups["state"],
        by_application=groups["application"],
        by_cause=sorted(slowed, key=lambda each: -(each.lost_core_hours or 0)),
        pairs=pairs,
        load=_load(ledger, max(first or 0, period.since), min(last or 0, period.until)),
        filters=filters,
        notes=[*notes, *sources.notes],
        skipped=sources.skipped,
        files=sources.files,
        files_read=sources.files_read,
        sources=paths,
        ledger=ledger,
    )


_NO_JOBS = Share(None, 0, 0.0, None, None, 0, None, "unknown", None, None, None, None)


def _losses(parts: Sequence[JobRecord], period: Period) -> list[Loss]:
    slowed = [part for part in parts if part.cause]
    starts, ends = np.array([(part.start, part.end) for part in slowed]).reshape(-1, 2).T
    inside = period.seconds_of(starts, ends) / (ends - starts).clip(1e-9)
    return [
        Loss(part, share * part.lost_core_s / HOUR_S)
        for part, share in zip(slowed, inside.tolist(), strict=True)
        if share
    ]


def _shares(ledger: Ledger, groups: Coded) -> list[Share]:
    cpus, labels = ledger.hours["cpus"], ledger.texts["label"]
    counts = np.bincount(groups.codes, minlength=len(groups.names))
    held = np.where(counts, groups.sums(cpus.held), -1)
    kept = [code for code in largest(held, _MOST_GROUPS) if counts[code]]

    def sums(amounts: Amounts) -> list[float | None]:
        are_known = groups.sums(~np.isnan(amounts))[kept].tolist()
        totals = groups.sums(amounts)[kept].tolist()
        return [total if known else None for total, known in zip(totals, are_known, strict=True)]

    by_label = np.bincount(
        groups.codes * len(labels.names) + labels.codes,
        np.nan_to_num(cpus.held) + np.finfo(float).tiny,  # so that a label that occurs wins
        len(groups.names) * len(labels.names),
    ).reshape(-1, len(labels.names))[kept]
    unused, allotted = sums(cpus.unused), sums(np.where(np.isnan(cpus.unused), np.nan, cpus.held))
    columns = (
        [groups.names[code] for code in kept],
        counts[kept].tolist(),
        sums(cpus.held),
        unused,
        [(part or 0) / of if of else None for part, of in zip(unused, allotted, strict=True)],
        groups.sums(~ledger.texts["cause"].among([None]))[kept].astype(int).tolist(),
        sums(ledger.lost_core_hours),
        [labels.names[code] for code in by_label.argmax(axis=1).tolist()],
        *(sums(amounts) for name in ("memory", "gpus") for amounts in ledger.hours[name]),
    )
    return list(map(Share._make, zip(*columns, strict=True)))


def _load(ledger: Ledger, first: float, last: float) -> Load:
    if not len(ledger) or last - first < _SHORTEST_LOAD_S:
        return Load([], {})
    labels, edges, cores = ledger.texts["label"], np.linspace(0, last - first, _STEPS + 1), {}
    for code in np.bincount(labels.codes).nonzero()[0].tolist():
        own = labels.codes == code
        held = np.nan_to_num(ledger.cores[own])
        moments = np.concatenate([ledger.starts[own], ledger.ends[own]]) - first
        order = moments.argsort()
        level = np.concatenate([held, -held])[order].cumsum()
        so_far = np.concatenate([[0], (level[:-1] * np.diff(moments[order])).cumsum()])
        means = np.diff(np.interp(edges, moments[order], so_far)) / np.diff(edges)
        cores[labels.names[code] or "unknown"] = means.clip(0).round(3).tolist()
    return Load((first + edges).tolist(), cores)


def _caveats(ledger: Ledger, unexamined_core_hours: float) -> list[str]:
    numbers = ledger.numbers
    no_cores, no_use = np.isnan(numbers["cores"]), np.isnan(numbers["cpus_used"])
    no_memory, no_gpu = (
        (each.held > 0) & np.isnan(each.unused)
        for each in (ledger.hours["memory"], ledger.hours["gpus"])
    )
    tests = {
        "no cores of their own (ranks, imports), so only their CPU time counts": no_cores & ~no_use,
        "no measure of CPU use, so they add no core-hours": no_cores & no_use,
        "no measure of CPU use, so none of their cores count as unused": (
            no_use & ~no_cores & (numbers["held_s"] > 0)
        ),
        "no measure of memory use, so none of it counts as unused": no_memory,
        "no measure of GPU use, so none of their GPUs count as unused": no_gpu,
        "no verdict on neighbours, so they may have lost time too": numbers["is_judged"] == 0,
        "no end yet, so they count as far as they were recorded": numbers["finished"] == 0,
        "no start time, so they count as ending when their files were written": (
            numbers["is_dated"] == 0
        ),
    }
    notes = [f"{has.sum():,} of the jobs had {why}" for why, has in tests.items() if has.any()]
    if unexamined_core_hours:
        notes.append(
            f"no culprit was sought for {unexamined_core_hours:,.1f} of the lost core-hours;"
            " a shorter period or a smaller folder has room for all"
        )
    return notes
