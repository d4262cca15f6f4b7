"""A job beside its node, summed over spans of time."""

from collections.abc import Iterator
from typing import NamedTuple

from counterd.classifiers.core.contention import DiskUse, Span
from counterd.store.reader import Job
from counterd.store.service import NEIGHBOUR_COUNT, NeighbourCount


def spans(job: Job, width_us: int, ranks: int) -> Iterator[Span]:
    """`ranks` is how many of the job's ranks share the node."""
    query = """
        SELECT min(tick), max(tick) + 1,
               total(user_us + system_us) / 1e6, total(cpu_wait_us) / 1e6,
               total(disk_wait_us) / 1e6, total(read_bytes), total(write_bytes), total(switches),
               coalesce(max(memory_kb + coalesce(mapped_kb, 0)), 0),
               coalesce(max(active_threads), 1), min(cpus),
               total(busy_us) / 1e6, total(steal_us) / 1e6, total(elsewhere_us) / 1e6,
               total(recorder_us) / 1e6, total(throttled_us) / 1e6
        FROM node JOIN usage USING (job, tick) JOIN ticks USING (job, tick)
        WHERE job = ?1 AND user_us IS NOT NULL GROUP BY end_us / ?2"""
    ends = job.tick_ends
    for first, stop, *amounts in job.query(query, width_us):
        start_s, end_s = ends[first - 1] if first else 0.0, ends[stop - 1]
        if end_s > start_s:
            yield Span._make((start_s, end_s, *amounts, first, stop, ranks, ()))


class DiskSpan(NamedTuple):
    first_tick: int
    use: DiskUse


def disk_spans(job: Job, width_us: int) -> Iterator[DiskSpan]:
    query = """
        SELECT min(tick), total(read_bytes), total(write_bytes), total(queue_us) / 1e6
        FROM disks JOIN ticks USING (job, tick) WHERE job = ?1 GROUP BY end_us / ?2, disk"""
    return (DiskSpan(tick, DiskUse._make(use)) for tick, *use in job.query(query, width_us))


def other_jobs(job: Job) -> NeighbourCount:
    query = "SELECT count(*), coalesce(sum(shared_cpus > 0), 0) FROM overlaps WHERE job = ?1"
    return job.fact(NEIGHBOUR_COUNT) or NeighbourCount._make(next(job.query(query)))
