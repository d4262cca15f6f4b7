"""How often the daemon reads what of a job.

Counters are read on every tick. The other sources cost ten times as much, so while the job's CPU
use is steady they are read once for several ticks. While the job sleeps, its ticks join.
"""

import math

from counterd.recording.cgroup_accounting import CgroupAccounting
from counterd.recording.loop import Parts, Recording, Source, Tick, Warn
from counterd.recording.sources.counters import CounterSource
from counterd.store.writer import JobWriter

_LONGEST_SLEEP_S = 55.0
_SHARE_OF_AGE = 0.2  # the most that one reading covers, so that a short job keeps its phases
_NOTABLE_CHANGE = 0.25  # of the CPUs that it used, or of one


class JobRecording(Recording):
    def __init__(self, writer: JobWriter, warn: Warn) -> None:
        super().__init__(writer, warn, commit_period_s=math.inf)
        self._usage: CgroupAccounting | None = None  # None: read all of it on every tick
        self._counters: CounterSource | None = None
        # The ticks since every source was last read: when each ended, and its CPU time.
        self._ends_s: list[float] = []
        self._cpu_ns: list[int] = []
        self._next_reading_s = self._counted_s = 0.0
        self._least_cpus = self._most_cpus = 0.0  # between which its use counts as steady
        self._may_sleep = False

    def choose_pace(self) -> None:
        """Call it when the sources have been opened or closed."""
        has_gpu = any(source.name == "gpu" for source in self.sources)  # works while CPUs sleep
        self._usage = None if has_gpu else self.find(CgroupAccounting)
        self._counters = self.find(CounterSource)
        self._may_sleep, self._counted_s = False, self._last_end_s
        self.read_soon()

    def read_soon(self) -> None:
        """Have the next tick read every source."""
        self._next_reading_s = 0.0

    def tick(self, now: float) -> None:
        end_s = now - self.origin
        if self._may_sleep and self._sleeps_on(end_s):
            return
        if end_s >= self._next_reading_s:
            self.read(now)
            return
        seconds = end_s - self._counted_s
        cpu_ns = self._count(end_s)
        is_steady = (
            cpu_ns is not None and self._least_cpus <= cpu_ns / 1e9 / seconds <= self._most_cpus
        )
        if cpu_ns or not is_steady:  # one in which it did not run joins the next
            self._ends_s.append(end_s)
            self._cpu_ns.append(cpu_ns or 0)
        if not is_steady:
            self._read_others(now)

    def read(self, now: float) -> None:
        """End a tick, and read every source."""
        end_s = now - self.origin
        self._cpu_ns.append(self._count(end_s) or 0)
        self._ends_s.append(end_s)
        self._read_others(now)

    def _sleeps_on(self, end_s: float) -> bool:
        seconds, usage = end_s - self._last_end_s, self._usage
        self._may_sleep = bool(usage and seconds < _LONGEST_SLEEP_S and usage.is_asleep(seconds))
        return self._may_sleep

    def _count(self, end_s: float) -> int | None:
        """Read the counters for a tick that would end then. Gives its CPU time, if they know it."""
        seconds, self._counted_s = end_s - self._counted_s, end_s
        if (counters := self._counters) is None:
            return None
        try:
            cpu_ns = counters.count(self._next_tick + len(self._ends_s), max(seconds, 1e-6))
            if counters.has_hardware:
                counters.store(self.writer)
        except Exception as error:
            self._drop(counters, error)
            return None
        return cpu_ns

    def _read_others(self, now: float) -> None:
        start_s = self._last_end_s
        parts = Parts(list(map(self._advance, self._ends_s)), self._cpu_ns)
        self._ends_s, self._cpu_ns = [], []
        tick = Tick(
            self._next_tick - 1, start_s, self._last_end_s, parts if parts.cpu_ns[1:] else None
        )
        self._read(list(self.sources), tick, now)
        if self._usage:
            cpus, self._may_sleep = self._usage.cpus_used, self._usage.slept
            margin = _NOTABLE_CHANGE * max(1.0, cpus)
            self._least_cpus, self._most_cpus = cpus - margin, cpus + margin
            self._next_reading_s = tick.end_s * (1 + _SHARE_OF_AGE)

    def _drop(self, source: Source, error: Exception) -> None:
        super()._drop(source, error)
        self.choose_pace()
