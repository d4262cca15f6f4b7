"""What several judgements say together: a job with its accounting, and the tasks of an array."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar, cast

from counterd.store.allocation import Allocation
from counterd.verdict.judgement import Assessment, Judgement
from counterd.verdict.requests import as_array, with_accounting
from counterd.verdict.reservations import with_unused

Judged = TypeVar("Judged", bound=Assessment)
CLOCKS_DIFFER_S = 86_400  # saved accounting is in the local time of another machine


def joined(jobs: Sequence[Judged]) -> list[Judged | None]:
    """In the same order. None stands for a row of the accounting that has joined its record."""
    found: list[Judged | None] = list(jobs)
    _join_accounting(found)
    arrays: dict[object, dict[str, int]] = defaultdict(dict)
    for at, job in enumerate(found):
        if job and job.request and (told := job.request.allocation).array:
            arrays[told.cluster, told.array][told.spoken_id] = at  # its last attempt stays
    for places in (list(tasks.values()) for tasks in arrays.values() if len(tasks) > 1):
        tasks = [job for at in places if (job := found[at])]
        requests = as_array([job.request for job in tasks if job.request])
        for at, job, request in zip(places, tasks, requests, strict=True):
            found[at] = replace(job, request=request)
    return [new if new is old else _refound(new) for old, new in zip(jobs, found, strict=True)]


def _refound(job: Judged | None) -> Judged | None:
    """A verdict's findings are in words already, and stay."""
    return cast("Judged", with_unused(job)) if isinstance(job, Judgement) else job


def distance_s(one: Allocation, other: Allocation) -> float | None:
    """Of two records with one id: how far apart they began, or None if they are not one run."""
    if one.cluster and other.cluster and one.cluster != other.cluster:
        return None
    if one.attempt and other.attempt and one.attempt != other.attempt:
        return None
    if one.started_at is None or other.started_at is None:
        return 0.0
    earlier = one if one.started_at < other.started_at else other
    apart_s = abs(one.started_at - other.started_at)
    return apart_s if apart_s <= (earlier.elapsed_s or 0) + CLOCKS_DIFFER_S else None


def _join_accounting(jobs: list[Judged | None]) -> None:
    rows: dict[str, list[int]] = defaultdict(list)
    for at, job in enumerate(jobs):
        if job and job.request and job.request.source == "sacct":
            rows[job.request.allocation.job].append(at)
    accounted = {at: jobs[at] for places in rows.values() for at in places}
    for at, job in enumerate(jobs):
        if not job or not job.request or at in accounted:
            continue
        own = job.request.allocation
        fits = [
            (apart_s, -place, row, row.request)
            for place in {*rows.get(own.job, ()), *rows.get(own.spoken_id, ())}
            if (row := accounted[place]) and row.request
            if (apart_s := distance_s(own, row.request.allocation)) is not None
        ]
        if fits:
            _, place, row, told = min(fits, key=lambda fit: fit[:2])
            has_ended = told.allocation.ending and job.ended != "out-of-memory"
            jobs[-place], jobs[at] = (
                None,
                replace(
                    job,
                    name=told.allocation.name or job.name
                    if job.request.source == "daemon"
                    else job.name,
                    ended=row.ended if has_ended or not job.ended else job.ended,
                    exit_code=row.exit_code
                    if has_ended or job.exit_code is None
                    else job.exit_code,
                    request=with_accounting(job.request, told),
                ),
            )
