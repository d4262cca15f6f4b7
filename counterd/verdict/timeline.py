"""A job as a few hundred windows, so that the work of judging it does not grow with its length."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from counterd.classifiers.core import limits
from counterd.classifiers.core.limits import Time
from counterd.classifiers.core.tally import Caches, Code, Hit, Tally, tally
from counterd.store.reader import Job
from counterd.store.samples import FunctionRow, SiteRow

_MOST_WINDOWS = 400
_SHORTEST_S, _LONGEST_WAIT_S = 0.06, 2.0

# A tick without CPU time was not measured, and is left out.
_USAGE = """
SELECT min(tick), max(tick), total(user_us) / 1e6, total(system_us) / 1e6,
       total(cpu_wait_us) / 1e6, total(disk_wait_us) / 1e6, total(read_bytes + write_bytes),
       total(moved_bytes), total(minor_faults), max(coalesce(memory_kb, 0)),
       max(1, max(active_threads))
FROM usage WHERE job = ?1 AND tick < ?2 AND user_us + system_us IS NOT NULL
GROUP BY tick / ?3 ORDER BY tick / ?3 DESC"""
_FOOTPRINTS = "SELECT tick / ?2, avg(footprint_kb) FROM footprints WHERE job = ?1 GROUP BY 1"
_SAMPLES = """
SELECT tick / ?2, site, sum(samples), avg(abs(reach_kb)), avg(reach_kb < 0) > 0.5
FROM samples WHERE job = ?1 GROUP BY 1, 2"""


@dataclass
class Window:
    first_tick: int
    stop_tick: int
    start_s: float
    end_s: float
    time: Time = field(default_factory=Time)
    resident: float = 0.0
    samples: Tally = field(default_factory=Tally)


def read_windows(job: Job) -> list[Window]:
    ends = job.tick_ends
    # CPU time advances in steps of up to 10 ms, so in shorter ticks a busy job would seem to sleep.
    step = math.ceil(_SHORTEST_S * len(ends) / ends[-1]) if ends and ends[-1] > 0 else 1
    width = step * (math.ceil(len(ends) / step / _MOST_WINDOWS) or 1)
    windows = []
    for first in range(0, len(ends), width):
        stop = min(first + width, len(ends))
        windows.append(Window(first, stop, ends[first - 1] if first else 0.0, ends[stop - 1]))
    _add_usage(job, windows, width, step)
    _add_samples(job, windows, width)
    return windows


def join(windows: Sequence[Window]) -> Window:
    first, last = windows[0], windows[-1]
    joined = Window(first.first_tick, last.stop_tick, first.start_s, last.end_s)
    joined.time = limits.total([window.time for window in windows])
    joined.resident = max(window.resident for window in windows)
    for window in windows:
        joined.samples.add(window.samples)
    return joined


def caches_of(job: Job) -> Caches | None:
    sizes = [cache["size"] for cache in job.facts.get("machine", {}).get("caches", [])]
    if len(sizes) < 2:
        return None
    probed = job.facts.get("usable_cache")
    return Caches(sizes[-2], probed or sizes[-1], probed=bool(probed))


def _add_usage(job: Job, windows: list[Window], width: int, step: int) -> None:
    """Backwards, because the kernel books a wait when it ends, perhaps ticks after it began."""
    ends, early_wait_s = job.tick_ends, 0.0
    spans = job.facts.get("stopped_ticks", ())
    suspended = {tick for first, stop in spans for tick in range(first, min(stop, len(ends)))}
    for number, rows in groupby(
        job.query(_USAGE, len(ends), step), key=lambda row: row[0] // width
    ):
        times, resident_kb = [], 0
        for (
            tick,
            last,
            user,
            system,
            wait,
            disk,
            storage,
            moved,
            faults,
            memory_kb,
            threads,
        ) in rows:
            wall_s = ends[last] - (ends[tick - 1] if tick else 0.0)
            if wall_s > 0:
                # Threads that ended within the tick are not among the active ones.
                room_s = wall_s * (threads or math.inf) - user - system
                room_s = room_s if room_s > -0.05 * wall_s else wait
                waited_s = min(wait + early_wait_s, max(0.0, room_s))
                early_wait_s = min(early_wait_s + wait - waited_s, _LONGEST_WAIT_S)
                parts = user, system, waited_s, disk, storage, moved, faults
                time = limits.split_time(wall_s, *parts)
                if tick in suspended:  # by Ctrl-Z or a scheduler, which is not its own sleep
                    time = time._replace(io=0.0, asleep=0.0, streaming=0.0)
                times.append(time)
                resident_kb = max(resident_kb, memory_kb)
        if times:
            windows[number].time, windows[number].resident = limits.total(times), resident_kb * 1024


def _add_samples(job: Job, windows: list[Window], width: int) -> None:
    codes, caches = dict(_codes(job)), caches_of(job)
    footprints = dict(job.query(_FOOTPRINTS, width))
    hits = defaultdict(list)
    for number, site, count, reach_kb, is_bound in job.query(_SAMPLES, width):
        if site in codes and number < len(windows):
            hits[number].append(Hit(codes[site], count, reach_kb and reach_kb * 1024, is_bound))
    for number, found in hits.items():
        window = windows[number]
        resident = window.resident or job.info.peak_memory or math.inf
        footprint = footprints.get(number, 0) * 1024
        window.samples = tally(found, window.time.user_cpu_s * 1e6, caches, footprint, resident)


def _codes(job: Job) -> Iterator[tuple[int, Code]]:
    functions = {row.function: row[1:] for row in job.rows("functions", FunctionRow)}
    for site in job.rows("sites", SiteRow):
        density = (site.near_branch or 0) / (site.near_total or 1)
        yield site.site, Code._make((*functions[site.function], *site[2:8], density))
