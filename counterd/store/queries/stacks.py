"""A job's stacks and their samples."""

from collections.abc import Iterator
from typing import NamedTuple

from counterd.collectors.wait_channels import FOR_WORKERS
from counterd.store.reader import Job


class StackStep(NamedTuple):
    step: int
    stack: int
    site: int
    wait: int
    samples: int


def stacks_by_step(job: Job, ticks_per_step: int) -> Iterator[StackStep]:
    query = """
        SELECT tick / ?2, stack, site, wait, sum(samples) FROM stack_samples
        WHERE job = ?1 AND wait NOT IN (SELECT wait FROM waits WHERE job = ?1 AND is_beside)
        GROUP BY 1, 2, 3, 4"""
    return map(StackStep._make, job.query(query, ticks_per_step))


def looks_beside(job: Job) -> dict[int, int]:
    """By stack, the looks that found a thread waiting while another ran."""
    query = """
        SELECT stack, sum(samples) FROM stack_samples JOIN waits USING (job, wait)
        WHERE job = ?1 AND is_beside AND call IS NOT ?2 GROUP BY stack"""
    return dict(job.query(query, FOR_WORKERS))


def looks_at_callers(job: Job) -> Iterator[tuple[int, int, int]]:
    """The tick, stack and number of the looks that found a thread waiting for its workers."""
    query = """
        SELECT tick, stack, samples FROM stack_samples JOIN waits USING (job, wait)
        WHERE job = ?1 AND call = ?2 ORDER BY tick"""
    return iter(job.query(query, FOR_WORKERS))


def has_stacks(job: Job) -> bool:
    return any(job.query("SELECT 1 FROM stacks WHERE job = ?1 LIMIT 1"))


def has_native_frames(job: Job) -> bool:
    return any(job.query("SELECT 1 FROM frames WHERE job = ?1 LIMIT 1"))


def frames_of_sites(job: Job) -> dict[int, int]:
    query = """
        SELECT DISTINCT site, frame FROM stack_samples JOIN stacks USING (job, stack)
        WHERE job = ?1 AND site"""
    return dict(job.query(query))


def last_number(job: Job) -> int:
    """All that samples refer to is numbered from one counter."""
    query = """
        SELECT max(
            (SELECT coalesce(max(site), 0) FROM sites WHERE job = ?1),
            (SELECT coalesce(max(function), 0) FROM functions WHERE job = ?1),
            (SELECT coalesce(max(stack), 0) FROM stacks WHERE job = ?1),
            (SELECT coalesce(max(symbol), 0) FROM symbols WHERE job = ?1),
            (SELECT coalesce(max(wait), 0) FROM waits WHERE job = ?1))"""
    return int(next(job.query(query))[0])
