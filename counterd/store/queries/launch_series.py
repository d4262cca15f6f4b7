"""Real launch times, as series for timing analysis."""

from array import array
from typing import NamedTuple

from counterd.store.gpu import KernelRow
from counterd.store.reader import Job


class LaunchSeries(NamedTuple):
    """One kernel in one configuration on one device."""

    name: str
    grid: tuple[int | None, ...]
    block: tuple[int | None, ...]
    launches: int
    total_s: float
    kernel: int
    shared_bytes: int | None
    carveout_percent: int | None


def launch_series(job: Job) -> list[LaunchSeries]:
    """The one that took the most time comes first. Launches that ncu replayed are never here."""
    kernels = {row.kernel: row for row in job.rows("gpu_kernels", KernelRow) if not row.is_copy}
    query = """
        SELECT kernel, count(*), total(duration_ns) / 1e9 FROM gpu_launches
        WHERE job = ?1 GROUP BY kernel ORDER BY 3 DESC"""
    return [
        LaunchSeries(
            row.name,
            (row.grid_x, row.grid_y, row.grid_z),
            (row.block_x, row.block_y, row.block_z),
            launches,
            total_s,
            number,
            row.shared_bytes,
            row.carveout_percent,
        )
        for number, launches, total_s in job.query(query)
        if (row := kernels.get(number))
    ]


def launch_times(job: Job, series: LaunchSeries) -> "array[float]":
    """Seconds, in the order of execution."""
    query = "SELECT duration_ns / 1e9 FROM gpu_launches WHERE job = ?1 AND kernel = ?2"
    return array("d", (time for (time,) in job.query(f"{query} ORDER BY start_ns", series.kernel)))
