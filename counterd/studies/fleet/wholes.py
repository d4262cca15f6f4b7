"""Each job once: from its nodes or ranks, the commands that it recorded, and its accounting."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from counterd.base.daemon.places import is_one_nodes
from counterd.studies.fleet.accounted import Rows
from counterd.studies.fleet.records import UNNAMED, JobRecord
from counterd.verdict.requests import CPU_MARGIN, of_parts, was_touched, with_accounting
from counterd.verdict.whole_jobs import distance_s

_CLOCKS_DIFFER_S, _STARTS_DIFFER_S = 3600, 2
_MOST_AT_ONCE = 512  # jobs of one user on one host
_BY_THE_USER = ("run", "attach")
_NO_OWNER = "root"  # a daemon gives the admin the record of a job whose user it never learnt


class Wholes(NamedTuple):
    jobs: list[JobRecord]
    twins: set[str]  # the `whole` of each recording by a user that a daemon's record covers


def whole_jobs(records: Sequence[JobRecord], accounted: Rows) -> Wholes:
    """The rows that have joined a record are taken out of `accounted`."""
    groups: dict[str, list[JobRecord]] = defaultdict(list)
    for record in _with_owners(records):
        groups[record.whole].append(record)
    jobs: list[JobRecord] = []
    for parts in groups.values():
        jobs += map(_merged, _runs(parts)) if parts[1:] or parts[0].lacks_parts else parts
    commands = [job for job in jobs if job.origin in _BY_THE_USER]
    imported = [job for job in jobs if job.origin == "sacct"]
    jobs = [job for job in jobs if job.origin not in (*_BY_THE_USER, "sacct")]
    jobs = _join_rows(_join_imported(jobs, imported), accounted)
    commands, twins = _join_commands(jobs, commands)
    for command in commands:
        if command.job and (row := accounted.take(command)):
            jobs.append(row)
    if accounted.taken:
        commands, _ = _join_commands(jobs, commands)
    return Wholes(jobs + commands, twins)


def _with_owners(records: Sequence[JobRecord]) -> Iterator[JobRecord]:
    """A node's record without an owner belongs to the job that its other nodes recorded."""
    owned = [r for r in records if r.lacks_parts and r.origin == "daemon" and r.user != _NO_OWNER]
    places = _by_id(owned)
    for record in records:
        if record.user == _NO_OWNER and record.origin == "daemon":
            beside = (at for at in places.get(record.own_id, ()) if _is_beside(record, owned[at]))
            if (at := _nearest(record, owned, beside)) is not None:
                record = record._replace(user=owned[at].user, whole=owned[at].whole)
        yield record


def _is_beside(one: JobRecord, other: JobRecord) -> bool:
    apart_s = max(one.start, other.start) - min(one.end, other.end)
    return one.host != other.host and apart_s <= _CLOCKS_DIFFER_S


def _runs(parts: Iterable[JobRecord]) -> Iterator[list[JobRecord]]:
    """Ids are reused, so a late part begins another job."""
    run: list[JobRecord] = []
    end = 0.0
    for part in sorted(parts, key=attrgetter("start")):
        if run and part.start > end + _CLOCKS_DIFFER_S:
            yield run
            run = []
        run.append(part)
        end = max(end, part.end)
    yield run


def _merged(parts: Sequence[JobRecord]) -> JobRecord:
    """With the label and the findings of its busiest part."""
    start = parts[0].start
    held_s = max(part.start - start + part.held_s for part in parts)

    def mean(name: str) -> float | None:
        amounts = [getattr(part, name) for part in parts]
        if None in amounts:
            return None
        total: float = sum(a * part.held_s for a, part in zip(amounts, parts, strict=True))
        return total / held_s if held_s else sum(amounts)

    slowed = max(parts, key=attrgetter("lost_s"))
    busiest = max(parts, key=_cpu_seconds)
    job = busiest._replace(
        start=start,
        end=max(part.end for part in parts),
        held_s=held_s,
        finished=all(part.finished for part in parts),
        is_judged=any(part.is_judged for part in parts),
        cause=slowed.cause,
        lost_s=slowed.lost_s,
        lost_core_s=sum(part.lost_core_s for part in parts),
        cores=mean("cores"),
        cpus_used=mean("cpus_used"),
        gib=mean("gib"),
        gib_used=mean("gib_used"),
        gpus=mean("gpus"),
        gpus_used=mean("gpus_used"),
    )
    requests = [request for part in parts if (request := part.request)]
    if job.origin != "daemon" or len(requests) < len(parts):
        # One rank cannot tell what the job has reserved.
        return job.with_findings([f for f in job.findings if not f.id.startswith("unused-")])
    has_all = len(parts) >= (requests[0].allocation.nodes or 1) or not is_one_nodes(job.path)
    request = of_parts(requests, [part.host for part in parts], has_all=has_all)
    return job.judged_by(request) if request.is_whole and request.allocation.cpus else job


def _cpu_seconds(job: JobRecord) -> float:
    return (job.cpus_used or 0.0) * job.held_s


def _by_id(jobs: Sequence[JobRecord]) -> dict[str | None, list[int]]:
    places: dict[str | None, list[int]] = defaultdict(list)
    for at, job in enumerate(jobs):
        for name in {job.job, job.own_id} - {None, ""}:
            places[name].append(at)
    return places


def _nearest(job: JobRecord, jobs: Sequence[JobRecord], places: Iterable[int]) -> int | None:
    fits = [
        (s, at)
        for at in places
        if (s := distance_s(job.attempt_told, jobs[at].attempt_told)) is not None
    ]
    return min(fits)[1] if fits else None


def _join_imported(jobs: list[JobRecord], imported: list[JobRecord]) -> list[JobRecord]:
    places, joined = _by_id(imported), set[int]()
    for at, job in enumerate(jobs if imported else ()):
        found = {*places.get(job.job, ()), *places.get(job.own_id, ())} - joined
        if (place := _nearest(job, imported, found)) is not None:
            jobs[at] = _with_row(job, imported[place])
            joined.add(place)
    return jobs + [row for place, row in enumerate(imported) if place not in joined]


def _join_rows(jobs: list[JobRecord], accounted: Rows) -> list[JobRecord]:
    for at, job in enumerate(jobs if len(accounted) else ()):
        if not job.job or (place := accounted.find(job)) is None:
            continue
        accounted.taken.add(place)
        # Most records know all that the row does, and joining them would take most of the time.
        missed_s = accounted.cpu_seconds(place) - CPU_MARGIN * _cpu_seconds(job)
        is_complete = job.state and job.finished and job.cpus_used is not None
        if not is_complete or job.lacks_parts or was_touched(missed_s, job.held_s):
            jobs[at] = _with_row(job, accounted.record(place))
    return jobs


def _with_row(job: JobRecord, row: JobRecord) -> JobRecord:
    own, theirs = job.request, row.request
    if own is None or theirs is None:
        return job
    request = with_accounting(own, theirs)
    job = job._replace(
        name=row.name or job.name,
        application=job.application if row.application == UNNAMED else row.application,
        user=row.user or job.user,
        finished=job.finished or row.finished,
    )
    return job.judged_by(request) if request.is_whole else job


def _join_commands(
    jobs: list[JobRecord], commands: list[JobRecord]
) -> tuple[list[JobRecord], set[str]]:
    """A command that ran within a job gives it its findings. Returns the others."""
    if not (jobs and commands):
        return commands, set()
    places, on_host = _by_id(jobs), defaultdict[object, list[tuple[float, int]]](list)
    for at, job in sorted(enumerate(jobs), key=lambda pair: pair[1].start):
        if job.origin == "daemon":
            on_host[job.host, job.user].append((job.start, at))
    alone, twins = [], set()
    for command in sorted(commands, key=lambda each: -each.held_s):
        place = _nearest(command, jobs, places.get(command.own_id, ()))
        if place is None:
            place = _around(command, jobs, on_host.get((command.host, command.user), []))
        if place is None:
            alone.append(command)
            continue
        jobs[place] = _with_command(jobs[place], command)
        if jobs[place].origin == "daemon":
            twins.add(command.whole)
    return alone, twins


def _around(
    command: JobRecord, jobs: Sequence[JobRecord], starts: Sequence[tuple[float, int]]
) -> int | None:
    """Where ids do not tell: a job that ran all the while, and used at least as much."""
    last = bisect(starts, (command.start + _STARTS_DIFFER_S, 0))
    for _, at in reversed(starts[max(0, last - _MOST_AT_ONCE) : last]):
        job = jobs[at]
        is_around = job.end + _STARTS_DIFFER_S >= command.end and not (job.job and command.job)
        if is_around and CPU_MARGIN * _cpu_seconds(job) + 1 >= _cpu_seconds(command):
            return at
    return None


def _with_command(job: JobRecord, command: JobRecord) -> JobRecord:
    own, part = job.findings, min(1.0, command.held_s / (job.held_s or 1))
    known = {each.id for each in own}
    more = [
        each._replace(share=each.share * part)
        for each in command.findings
        if each.id not in known and not each.id.startswith("unused-")
    ]
    if job.label == "unknown" and not job.is_judged:
        neighbours = ("is_judged", "cause", "lost_s", "lost_core_s", "label", "whole")
        job = job._replace(**{name: getattr(command, name) for name in neighbours})
    job, request = job.with_findings([*more, *own]), job.request
    return job.judged_by(request) if request and request.is_whole and more else job
