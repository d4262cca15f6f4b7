"""Timer samples as a source: decoded, and counted by site and tick."""

import errno
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from counterd.collectors.perf_event import Target
from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.timer import Forked, Sample, Timer
from counterd.recording.loop import Source, Tick
from counterd.store.facts import LOST_SAMPLE_RECORDS
from counterd.store.rows import NoteState
from counterd.store.samples import FootprintRow, FunctionRow, SampleRow, SiteRow
from counterd.store.writer import JobWriter, storable

if TYPE_CHECKING:
    from counterd.collectors.profiler import Hits, Profiler, Site
    from counterd.recording.stacks import StackLog

_LONGEST_POLL_S, _FAST_POLL_S, _FAST_HZ = 2.0, 0.25, 200
_POLLS_TO_FILL = 3


class SampleSource(Source):
    name = "sampling"

    copies_stacks = False

    def __init__(self, next_number: Callable[[], int]) -> None:
        self.samples = self.forks = 0
        # The last tick's samples by pid and tid, with the program's name.
        self.latest_threads = Counter[tuple[tuple[int, int], str]]()
        self._starts, self._seeing_s, self._drained_at = 0, 0.0, 0.0
        self.changes = 0  # of the job's processes and of the code that they have mapped
        self.may_hurry = True  # and so stop the job at each sample, if they share a CPU
        self.reader = CodeReader()
        self._profiler: Profiler | None = None
        self.timer: Timer | None = None
        self._functions: dict[tuple[str, str | None, str | None], int] = {}
        self._next_number = next_number
        self._log: StackLog | None = None
        self._lost = 0

    @property
    def has_met_python(self) -> bool:
        return self._profiler is not None and self._profiler.stacks.has_met_python

    def saw_end_of(self, pid: int) -> bool:
        return (timer := self.timer) is not None and timer.saw_end_of(pid)

    def starts_in(self, seconds: float) -> int | None:
        """Of processes, at the rate that inherited timers have seen."""
        return round(self._starts * max(1.0, seconds / self._seeing_s)) if self._seeing_s else None

    def forget_code(self) -> None:
        """Free what was decoded. Samples since the last tick go with it."""
        self._profiler = self._log = None
        self._functions.clear()

    def _decoder(self) -> "Profiler":
        if self._profiler is None:
            # After the job's start.
            from counterd.classifiers.core.runtimes import is_mpi_library
            from counterd.collectors.profiler import Profiler

            self._profiler = Profiler(self.reader, is_mpi_library)
        return self._profiler

    def watch(
        self,
        targets: Sequence[Target],
        rates: Sequence[float] = (),
        ring_bytes: int = 0,
        *,
        on_exec: bool = False,
        follows_maps: bool = True,
        spare_rate: float | None = None,
    ) -> None:
        """Sample these targets in place of the earlier ones. With none, stop."""
        self._stop()
        if targets:
            self._drained_at = time.monotonic()
            self.timer = Timer(
                targets,
                rates,
                ring_bytes,
                on_exec=on_exec,
                follows_maps=follows_maps,
                copies_stacks=self.copies_stacks,
                spare_rate=spare_rate,
            )

    def share_to_keep(self, count: int) -> float:
        """Of that many new samples."""
        return 1.0

    def decoded(self, count: int, seconds: float) -> None:
        """Told what some samples cost."""

    def poll(self) -> float:
        if self.timer is None:
            return math.inf
        self._drain(self.timer)
        # Generated code can be read only while its process lives.
        longest_s = _FAST_POLL_S if self.timer.hertz > _FAST_HZ else _LONGEST_POLL_S
        return min(self.timer.seconds_to_fill / _POLLS_TO_FILL, longest_s)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if self.timer is not None:
            self._drain(self.timer)
        self.latest_threads.clear()
        if self._profiler is None:
            return
        hits, footprint = self._profiler.flush()
        if not hits:
            return
        writer.append("sites", [self._site_row(hit.site, writer) for hit in hits if hit.is_news])
        writer.append("samples", [_sample_row(tick, hit) for hit in hits])
        self._write_stacks(self._profiler, tick, writer)
        if footprint:
            writer.append("footprints", [FootprintRow(tick.number, footprint >> 10)])

    def close(self, writer: JobWriter) -> None:
        self._stop()
        if self._lost:
            writer.set_fact(LOST_SAMPLE_RECORDS, self._lost)

    def _write_stacks(self, profiler: "Profiler", tick: Tick, writer: JobWriter) -> None:
        from counterd.recording.stacks import StackLog
        from counterd.store.stacks import StackSampleRow

        log = self._log = self._log or StackLog(self._next_number)
        counts = Counter[tuple[int, int]]()
        for (pid, tid, stack, site), count in profiler.stack_counts.items():
            self.latest_threads[(pid, tid), stack.program] += count
            if site.number and log.has_room():
                counts[log.number(stack), site.number] += count
        profiler.stack_counts.clear()
        log.write(writer)
        rows = [StackSampleRow(tick.number, *key, 0, count) for key, count in counts.items()]
        writer.append("stack_samples", rows)

    def _stop(self) -> None:
        timer, self.timer = self.timer, None
        if timer is not None:
            try:
                self._drain(timer)
            finally:
                self._lost += timer.lost
                self._decoder().forget_processes()
                timer.close()

    def _drain(self, timer: Timer) -> None:
        records, before, self._drained_at = timer.drain(), self._drained_at, time.monotonic()
        self._seeing_s += self._drained_at - before if timer.is_inherited else 0.0
        if not records and not timer.forks:
            return
        self._starts += sum(isinstance(each, Forked) for each in records) if timer.forks else 0
        decoder, started = self._decoder(), time.thread_time()
        count = sum(isinstance(record, Sample) for record in records)
        self.samples += count
        self.forks, timer.forks = self.forks + timer.forks, 0
        self.changes += (others := len(records) - count)
        if (share := self.share_to_keep(count)) < 1:
            from random import random as chance  # after the job's start

            records = [r for r in records if not isinstance(r, Sample) or chance() < share]
        decoder.take(records)
        if kept := len(records) - others:
            self.decoded(kept, time.thread_time() - started)

    def _site_row(self, site: "Site", writer: JobWriter) -> SiteRow:
        key = site.library, site.function, site.caller
        if key not in self._functions:
            self._functions[key] = number = self._next_number()
            row = FunctionRow(number, storable(key[0]), key[1], key[2] and storable(key[2]))
            writer.append("functions", [row])
        if site.number is None:
            site.number = self._next_number()
        return SiteRow(
            site.number,
            self._functions[key],
            site.offset,
            site.pattern,
            *site.traits,
            *site.turn,
            site.sharing,
        )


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
