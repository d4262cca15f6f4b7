"""A job as a few hundred windows, so that the work of judging it does not grow with its length."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from counterd.classifiers.core import limits
from counterd.classifiers.core.limits import Time
from counterd.classifiers.core.tally import Code, Hit, Peers, Tally, tally
from counterd.store.facts import STOPPED_TICKS
from counterd.store.queries.samples import footprints_kb_by_step, sites_by_step
from counterd.store.queries.usage import TimeStep, time_steps_backwards
from counterd.store.reader import Job
from counterd.store.samples import FunctionRow, SiteRow
from counterd.verdict.machine import caches_of

_MOST_WINDOWS = 400
_SHORTEST_S, _LONGEST_WAIT_S = 0.06, 2.0
_LAST_WINDOWS, _CROWDED, _LONGEST_UNSURE_S = 4, 0.2, 1.0
_CLOCK_SLACK = 0.05  # of a step, by which CPU time may exceed what its threads had room for
_SLACK_OF_ONE_THREAD = 0.25
_SWITCHES_PER_S_ALONE = 1000  # with more, many threads may each be active too briefly to count
_REACH_SETTLES_AFTER = 48  # samples of a site


@dataclass
class Window:
    first_tick: int
    stop_tick: int
    start_s: float
    end_s: float
    time: Time = field(default_factory=Time)
    resident: float = 0.0
    samples: Tally = field(default_factory=Tally)
    hits: dict[int, Hit] = field(default_factory=dict)  # by site; not kept when windows are joined
    footprint: float = 0.0
    peers: Peers = Peers.ACTIVE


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
    _drop_unsure_end(windows)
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


def resident_in(job: Job, windows: Sequence[Window]) -> float:
    return max(window.resident for window in windows) or job.info.peak_memory or math.inf


def _add_usage(job: Job, windows: list[Window], width: int, step: int) -> None:
    """Backwards, because the kernel books a wait when it ends, perhaps ticks after it began."""
    ends, early_wait_s = job.tick_ends, 0.0
    spans = job.fact(STOPPED_TICKS) or ()
    suspended = {tick for first, stop in spans for tick in range(first, min(stop, len(ends)))}
    steps = time_steps_backwards(job, step)
    for number, rows in groupby(steps, key=lambda row: row.first_tick // width):
        times, peers, resident_kb = [], [], 0
        for row in rows:
            wall_s = ends[row.last_tick] - (ends[row.first_tick - 1] if row.first_tick else 0.0)
            if wall_s <= 0:
                continue
            room_s = wall_s * (row.threads or math.inf) - row.user_s - row.system_s
            if room_s <= -_CLOCK_SLACK * wall_s:
                # Threads that ended within the tick are not among the active ones.
                room_s = row.cpu_wait_s
            waited_s = min(row.cpu_wait_s + early_wait_s, max(0.0, room_s))
            early_wait_s = min(early_wait_s + row.cpu_wait_s - waited_s, _LONGEST_WAIT_S)
            time = limits.split_time(
                wall_s,
                row.user_s,
                row.system_s,
                waited_s,
                row.disk_wait_s,
                row.storage_bytes,
                row.moved_bytes,
                row.faults,
            )
            if row.first_tick in suspended:  # by Ctrl-Z or a scheduler, which is not its own sleep
                time = time._replace(io=0.0, asleep=0.0, streaming=0.0)
            times.append(time)
            peers.append(_peers(row, wall_s))
            resident_kb = max(resident_kb, row.resident_kb)
        if times:
            windows[number].time, windows[number].resident = limits.total(times), resident_kb * 1024
            windows[number].peers = max(peers)


def _peers(row: TimeStep, wall_s: float) -> Peers:
    """Threads that came and went within the step show only in its CPU time."""
    is_crowded = row.user_s + row.system_s + row.cpu_wait_s > (1 + _SLACK_OF_ONE_THREAD) * wall_s
    if is_crowded or row.threads != 1:
        return Peers.ACTIVE
    if row.living_threads == 1:
        return Peers.NONE
    return Peers.ACTIVE if row.switches > _SWITCHES_PER_S_ALONE * wall_s else Peers.ASLEEP


def _drop_unsure_end(windows: list[Window]) -> None:
    """An ended thread's last wait for a CPU is lost, and a busy node wakes the recorder late."""
    if len(windows) < _LAST_WINDOWS or windows[-1].time.asleep > _LONGEST_UNSURE_S:
        return
    earlier = limits.total([window.time for window in windows[-_LAST_WINDOWS:-1]])
    wall_s = earlier.own + earlier.cpu_wait
    if (
        earlier.cpu_wait > _CROWDED * wall_s
        and earlier.asleep + earlier.io < _CROWDED * earlier.own
    ):
        windows[-1].time = windows[-1].time._replace(asleep=0.0)


def _add_samples(job: Job, windows: list[Window], width: int) -> None:
    codes, caches = dict(_codes(job)), caches_of(job)
    footprints = footprints_kb_by_step(job, width)
    for number, site, count, reach_kb, is_bound in sites_by_step(job, width):
        if site in codes and number < len(windows):
            reach = reach_kb and reach_kb * 1024
            code, peers = codes[site], windows[number].peers
            if (code.kind == "sync" or code.waits_for == "sync") and not code.is_shared:
                code = code._replace(peers=peers)
            windows[number].hits[site] = Hit(code, count, reach, is_bound)
    _settle_early_reaches(windows)
    for number, window in enumerate(windows):
        window.footprint = footprints.get(number, 0) * 1024
        if hits := list(window.hits.values()):
            user_us, resident = window.time.user_cpu_s * 1e6, resident_in(job, [window])
            window.samples = tally(hits, user_us, caches, window.footprint, resident)


def _settle_early_reaches(windows: list[Window]) -> None:
    """A site's first few addresses cannot show that they repeat, so later ones speak for them."""
    seen, early = Counter[int](), defaultdict[int, list[Window]](list)
    for window in windows:
        for site, hit in window.hits.items():
            if seen[site] < _REACH_SETTLES_AFTER and hit.reach and not hit.reach_is_bound:
                seen[site] += hit.samples
                early[site].append(window)
    for site, (*first, settled) in early.items():
        for window in first:
            window.hits[site] = window.hits[site]._replace(reach=settled.hits[site].reach)


def _codes(job: Job) -> Iterator[tuple[int, Code]]:
    functions = {row.function: row for row in job.rows("functions", FunctionRow)}
    for site in job.rows("sites", SiteRow):
        function = functions[site.function]
        code = Code(
            function.library,
            function.name,
            function.caller,
            site.place,
            site.pattern,
            site.kind,
            site.entered_indirectly,
            site.jumps_from,
            site.falls_from,
            site.stride,
            site.turn_bytes,
            site.turn_cycles,
            site.is_chained,
            site.lookups,
            site.spins,
            site.block_depth,
            site.follows_test,
            bool(site.sharing),
        )
        yield site.site, code
