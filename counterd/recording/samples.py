"""Timer samples as a source: many at first, so that a short job gets a verdict, then few."""

import errno
import math
import random
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from counterd.collectors.perf_event import Target
from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.timer import Forked, Record, Sample, Timer
from counterd.recording.loop import Source, Tick
from counterd.store.facts import LOST_SAMPLE_RECORDS
from counterd.store.rows import NoteState
from counterd.store.samples import FootprintRow, FunctionRow, SampleRow, SiteRow
from counterd.store.writer import JobWriter, storable

if TYPE_CHECKING:
    from counterd.collectors.samples.profiler import Hits, Profiler, Site

# Per second of a thread's CPU time. Primes, so that no periodic work hides between samples.
RATES = (17, 61, 331)
# By the number of rates still running: the samples, or the seconds, after which one stops.
_SLOWING = {3: (400, 10.0), 2: (2500, 120.0)}

# However many threads there are, the samples that are decoded and kept thin out with age.
_KEPT_TIMES_AGE, _LEAST_KEPT_PER_S, _MOST_KEPT_PER_S, _KEPT_BURST_S = 20_000, 2, 400, 5


class SampleSource(Source):
    name = "sampling"

    def __init__(self, last_number: int = 0) -> None:
        """`last_number` is that of the last site that a resumed job has stored."""
        self.samples = self.forks = 0
        self.reader = CodeReader()
        self._profiler: Profiler | None = None
        self._timer: Timer | None = None
        self._functions: dict[tuple[str, str | None, str | None], int] = {}
        self._last_number = last_number
        self._lost = 0
        self._thins = True
        self._started = self._refilled = time.monotonic()
        self._allowance = float(_MOST_KEPT_PER_S * _KEPT_BURST_S)
        self._random = random.Random(0)

    def forget_code(self) -> None:
        """Free what was decoded. Samples since the last tick go with it."""
        self._profiler = None
        self._functions.clear()

    def _decoder(self) -> "Profiler":
        if self._profiler is None:
            from counterd.collectors.samples.profiler import Profiler  # after the job's start

            self._profiler = Profiler(self.reader)
        return self._profiler

    def watch(
        self,
        targets: Sequence[Target],
        rates: Sequence[float] = RATES,
        *,
        on_exec: bool = False,
        keep_all: bool = False,
        ring_bytes: int = 0,
    ) -> None:
        """Sample these targets, each on one CPU, in place of the earlier ones. None: stop."""
        self._stop()
        if targets:
            self._timer = Timer(targets, rates, on_exec=on_exec, ring_bytes=ring_bytes)
            self._thins = not keep_all

    def poll(self) -> float:
        if self._timer is None:
            return math.inf
        self._drain(self._timer)
        samples, seconds = _SLOWING.get(len(self._timer.rates), (math.inf, math.inf))
        if self.samples >= samples or time.monotonic() - self._started >= seconds:
            self._timer.drop_fastest()
        # Generated code can be read only while its process lives.
        return min(self._timer.seconds_to_fill / 3, 0.25 if len(self._timer.rates) > 2 else 2.0)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if self._timer is not None:
            self._drain(self._timer)
        if self._profiler is None:
            return
        hits, footprint = self._profiler.flush()
        if not hits:
            return
        writer.append("sites", [self._site_row(hit.site, writer) for hit in hits if hit.is_news])
        writer.append("samples", [_sample_row(tick, hit) for hit in hits])
        if footprint:
            writer.append("footprints", [FootprintRow(tick.number, footprint >> 10)])

    def close(self, writer: JobWriter) -> None:
        self._stop()
        if self._lost:
            writer.set_fact(LOST_SAMPLE_RECORDS, self._lost)

    def _stop(self) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            try:
                self._drain(timer)
            finally:
                self._lost += timer.lost
                self._decoder().maps.forget()
                timer.close()

    def _drain(self, timer: Timer) -> None:
        records = timer.drain()
        count = sum(isinstance(record, Sample) for record in records)
        self.samples += count
        self.forks += sum(isinstance(record, Forked) for record in records)
        self._decoder().take(self._thinned(records, count) if self._thins else records)

    def _thinned(self, records: list[Record], samples: int) -> list[Record]:
        now = time.monotonic()
        rate = _KEPT_TIMES_AGE / max(now - self._started, _KEPT_TIMES_AGE / _MOST_KEPT_PER_S)
        rate = max(rate, _LEAST_KEPT_PER_S)
        waited, self._refilled = now - self._refilled, now
        self._allowance = min(self._allowance + rate * waited, rate * max(waited, _KEPT_BURST_S))
        share = min(1.0, self._allowance / max(samples, 1))
        self._allowance -= share * samples
        return [r for r in records if not isinstance(r, Sample) or self._random.random() < share]

    def _site_row(self, site: "Site", writer: JobWriter) -> SiteRow:
        key = site.library, site.function, site.caller
        if key not in self._functions:
            self._functions[key] = number = self._next_number()
            row = FunctionRow(number, storable(key[0]), key[1], key[2] and storable(key[2]))
            writer.append("functions", [row])
        if site.number is None:
            site.number = self._next_number()
        return SiteRow(site.number, self._functions[key], site.offset, site.pattern, *site.traits)

    def _next_number(self) -> int:
        self._last_number += 1
        return self._last_number


def why_no_samples(error: OSError) -> tuple[NoteState, str]:
    what = "hot functions, and what its own code waits on"
    if error.errno in (errno.EACCES, errno.EPERM):
        return "denied", f"{what}: timer samples are not permitted (`counterd doctor`)"
    return "unsupported", f"{what}: no timer samples ({error.strerror}; `counterd doctor`)"


def _sample_row(tick: Tick, hits: "Hits") -> SampleRow:
    assert hits.site.number is not None
    reach_kb = None if hits.reach is None else math.ceil(min(hits.reach, 1 << 47) / 1024)
    if reach_kb and hits.reach_is_bound:
        reach_kb = -reach_kb
    return SampleRow(tick.number, hits.site.number, hits.samples, reach_kb)
