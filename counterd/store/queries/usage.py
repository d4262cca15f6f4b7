"""A job's accounting, summed over steps of several ticks. Times are in seconds."""

from collections.abc import Iterator
from typing import NamedTuple

from counterd.store.reader import Job


class TimeStep(NamedTuple):
    first_tick: int
    last_tick: int
    user_s: float
    system_s: float
    cpu_wait_s: float
    disk_wait_s: float
    storage_bytes: float
    moved_bytes: float
    faults: float
    resident_kb: int  # all that it could reach, mapped files too
    threads: int | None  # the most that were active at once
    living_threads: int | None
    switches: float


def time_steps_backwards(job: Job, ticks_per_step: int) -> Iterator[TimeStep]:
    """A tick without CPU time was not measured, and is left out."""
    query = """
        SELECT min(tick), max(tick), total(user_us) / 1e6, total(system_us) / 1e6,
               total(cpu_wait_us) / 1e6, total(disk_wait_us) / 1e6,
               total(read_bytes + write_bytes), total(moved_bytes), total(minor_faults),
               max(coalesce(memory_kb, 0) + coalesce(mapped_kb, 0)), max(1, max(active_threads)),
               max(threads), total(switches)
        FROM usage WHERE job = ?1 AND tick < ?2 AND user_us + system_us IS NOT NULL
        GROUP BY tick / ?3 ORDER BY tick / ?3 DESC"""
    return map(TimeStep._make, job.query(query, len(job.tick_ends), ticks_per_step))


class Amounts(NamedTuple):
    user_s: float | None = None
    system_s: float | None = None
    read_bytes: int | None = None
    write_bytes: int | None = None
    memory_bytes: int | None = None


def amounts_by_step(job: Job, ticks_per_step: int) -> dict[int, Amounts]:
    query = """
        SELECT tick / ?2, sum(user_us) / 1e6, sum(system_us) / 1e6, sum(read_bytes),
               sum(write_bytes), max(memory_kb) * 1024
        FROM usage WHERE job = ?1 GROUP BY 1"""
    return {step: Amounts._make(rest) for step, *rest in job.query(query, ticks_per_step)}


class Load(NamedTuple):
    end_s: float = 0.0
    cpu_s: float = 0.0
    storage_mb: float = 0.0


def loads(job: Job, ticks_per_step: int) -> Iterator[Load]:
    query = """
        SELECT max(end_us) / 1e6, total(user_us + system_us) / 1e6,
               total(read_bytes + write_bytes) / 1e6
        FROM ticks LEFT JOIN usage USING (job, tick) WHERE job = ?1 GROUP BY tick / ?2"""
    return map(Load._make, job.query(query, ticks_per_step))


def moved_bytes(job: Job) -> float:
    return float(next(job.query("SELECT total(moved_bytes) FROM usage WHERE job = ?1"))[0])


def has_cpu_wait(job: Job) -> bool:
    return any(job.query("SELECT 1 FROM usage WHERE job = ?1 AND cpu_wait_us IS NOT NULL LIMIT 1"))
