"""A job's use of CPUs and storage in a few equal steps, by which neighbours are blamed.

A closed file carries it as the fact `use`, so that an archive is read without reading its ticks.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

from counterd.store.facts import USE, USE_STEPS, UseOverTime
from counterd.store.queries.usage import Load, loads
from counterd.store.reader import Job

_ROWS_PER_STEP = 16


def saved_use(job: Job) -> UseOverTime:
    return job.fact(USE) or use_over_time(job)


def use_over_time(job: Job) -> UseOverTime:
    width = math.ceil(len(job.tick_ends) / (_ROWS_PER_STEP * USE_STEPS)) or 1
    ends, cpu_s, megabytes = zip(Load(), *loads(job, width), strict=True)
    step_s = (job.info.elapsed_s or 1.0) / USE_STEPS

    def rates(amounts: Sequence[float]) -> list[float]:
        totals = list(accumulate(amounts))
        at_steps = [_total_at(number * step_s, ends, totals) for number in range(USE_STEPS + 1)]
        return [float(f"{(after - before) / step_s:.3g}") for before, after in pairwise(at_steps)]

    return UseOverTime(rates(cpu_s), rates(megabytes))


def _total_at(moment: float, ends: Sequence[float], totals: Sequence[float]) -> float:
    at = bisect_left(ends, moment)
    if not 0 < at < len(ends):
        return totals[-1] if at else 0.0
    to_come = (ends[at] - moment) / (ends[at] - ends[at - 1])
    return totals[at] - to_come * (totals[at] - totals[at - 1])
