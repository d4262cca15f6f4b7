"""A job's use of CPUs and storage in a few equal steps, by which neighbours are blamed.

A closed file carries it as the fact `use`, so that an archive is read without reading its ticks.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from counterd.store.reader import Job

STEPS = 64
_TICKS = """
SELECT max(end_us) / 1e6, total(user_us + system_us) / 1e6, total(read_bytes + write_bytes) / 1e6
FROM ticks LEFT JOIN usage USING (job, tick) WHERE job = ?1 GROUP BY tick / ?2"""


class Use(NamedTuple):
    """Means over each of `STEPS` equal steps of the run time."""

    cpus: list[float]
    storage_mb_s: list[float]


def saved_use(job: Job) -> Use:
    return Use(**(job.facts.get("use") or use_over_time(job)))


def use_over_time(job: Job) -> dict[str, list[float]]:
    """The mean `cpus` and `storage_mb_s` in each step of its run time."""
    width = math.ceil(len(job.tick_ends) / (16 * STEPS)) or 1
    ends, cpu_s, megabytes = zip((0.0, 0.0, 0.0), *job.query(_TICKS, width), strict=True)
    step_s = (job.info.elapsed_s or 1.0) / STEPS

    def rates(amounts: Sequence[float]) -> list[float]:
        totals = list(accumulate(amounts))
        at_steps = [_total_at(number * step_s, ends, totals) for number in range(STEPS + 1)]
        return [float(f"{(after - before) / step_s:.3g}") for before, after in pairwise(at_steps)]

    return {"cpus": rates(cpu_s), "storage_mb_s": rates(megabytes)}


def _total_at(moment: float, ends: Sequence[float], totals: Sequence[float]) -> float:
    at = bisect_left(ends, moment)
    if not 0 < at < len(ends):
        return totals[-1] if at else 0.0
    to_come = (ends[at] - moment) / (ends[at] - ends[at - 1])
    return totals[at] - to_come * (totals[at] - totals[at - 1])
