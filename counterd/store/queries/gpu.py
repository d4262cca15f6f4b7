"""A job's GPU launches and activity."""

from collections.abc import Iterator
from typing import NamedTuple

from counterd.store.reader import Job


class KernelTotal(NamedTuple):
    name: str
    launches: int
    duration_ns: float


def kernel_totals(job: Job) -> list[KernelTotal]:
    """From a trace, the longest first. Copies are left out."""
    query = """
        SELECT name, sum(launches), sum(ns) FROM gpu_kernels JOIN (
            SELECT kernel, count(*) AS launches, total(duration_ns) AS ns
            FROM gpu_launches WHERE job = ?1 GROUP BY kernel
        ) USING (kernel) WHERE job = ?1 AND NOT is_copy GROUP BY name ORDER BY 3 DESC"""
    return list(map(KernelTotal._make, job.query(query)))


def launch_intervals(job: Job) -> Iterator[tuple[int, int, int]]:
    """Kernel, start and end in nanoseconds, by start. There can be millions, so rows stay bare."""
    return job.query("""
        SELECT kernel, start_ns, start_ns + duration_ns FROM gpu_launches
        WHERE job = ?1 ORDER BY start_ns""")


class BusyStep(NamedTuple):
    device: int
    step: int
    share: float | None


def busy_by_step(job: Job, ticks_per_step: int) -> Iterator[BusyStep]:
    query = """
        SELECT device, tick / ?2, sum(busy * span_us) / sum(span_us) FROM gpu_samples
        WHERE job = ?1 AND busy IS NOT NULL GROUP BY 1, 2"""
    return map(BusyStep._make, job.query(query, ticks_per_step))
