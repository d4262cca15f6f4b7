"""The kernel's accounting of a cgroup, as the same rows that `run` gets from a process tree.

A reading takes only what can have changed: a sleeping job costs one read, a computing job one more
per thread. Faults and traffic are read every minute, and whenever the job worked in the kernel or
waited for a disk. A reading that covers several ticks is shared out over them.
"""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from counterd.collectors import blocking
from counterd.collectors.blocking import State
from counterd.collectors.cgroup import Cgroup, CpuTime, Gauge, stalled_us
from counterd.collectors.node import Node
from counterd.collectors.tree import ProcessTree, TreeUsage
from counterd.recording.cgroup_blocking import CgroupBlocking
from counterd.recording.ended_waits import EndedWaits
from counterd.recording.loop import Parts, Source, Tick
from counterd.recording.pace import Pace
from counterd.recording.spreading import Weights, append_spread
from counterd.recording.starvation import Starvation
from counterd.store.rows import MemorySizes, Usage
from counterd.store.writer import JobWriter

_NOTABLE_SHARE, _KERNEL_SHARE = 0.1, 0.02
_ASLEEP_SHARE, _ASLEEP_US = 0.005, 50_000
_LONGEST_SURVEY_PERIOD_S = 59.0
_NOISE_US = 5000  # a running thread's time is brought up to date once a scheduler tick
_LEAST_COUNTED_SHARE = 0.7
_MOST_SYSTEM_DEBT_US = 20_000
_REMEMBERED_LOOKS, _MOST_THREADS_LOOKED_AT = 16, 16
_SAVING = Pace(1 / 8, 1 / 8, 8.0)  # from then on, a tick is a small part of the job
_WORK = (
    *("user_us", "system_us", "switches", "minor_faults", "major_faults"),
    *("read_bytes", "write_bytes", "moved_bytes"),
)


@dataclass(slots=True)
class _Growth:
    """What the known threads did since the last reading."""

    run_ns: int = 0
    wait_ns: int = 0
    switches: int = 0
    active_threads: int = 0
    has_lost_threads: bool = False


class _Threads:
    def __init__(self) -> None:
        self.readings = 0
        # With its run time, wait and switches, and the last of the `readings` in which it had run.
        self.known: dict[int, tuple[Gauge, list[int]]] = {}
        self._saved: dict[int, bytes] = {}

    def follow(self, tids: Iterable[int]) -> list[int]:
        """Returns those that are new."""
        before = self.known
        self.known = {
            tid: before.get(tid) or (Gauge(f"/proc/{tid}/task/{tid}/schedstat"), [0, 0, 0, 0])
            for tid in tids
        }
        for tid in before.keys() - self.known.keys():
            before[tid][0].close()
        return [tid for tid in self.known if tid not in before]

    def state(self, living: list[int]) -> State:
        return blocking.look(((tid, tid) for tid in self._liveliest(living)), may_trace=False)

    def save(self) -> None:
        """Keep their times, in case they end before the next reading."""
        for tid in self._liveliest(self.known):
            if now := self.known[tid][0].read():
                self._saved[tid] = now

    def _liveliest(self, tids: Iterable[int]) -> list[int]:
        """Of many threads, only the new ones and those that ran last are looked at."""
        return heapq.nlargest(
            _MOST_THREADS_LOOKED_AT,
            tids,
            key=lambda tid: self.known[tid][1][3] if tid in self.known else math.inf,
        )

    def add_growth(self, tids: Iterable[int], growth: _Growth, active_ns: float) -> None:
        for tid in tids:
            gauge, last = self.known[tid]
            now, saved = gauge.read(), self._saved.pop(tid, b"")
            growth.has_lost_threads |= not now
            if words := (now or saved).split():
                run, wait, switches = int(words[0]), int(words[1]), int(words[2])
                if run >= last[0]:  # else its number has passed to another thread
                    growth.run_ns += run - last[0]
                    growth.wait_ns += wait - last[1]
                    growth.switches += switches - last[2]
                    growth.active_threads += run + wait - last[0] - last[1] > active_ns
                last[:] = run, wait, switches, self.readings if run != last[0] else last[3]


class CgroupAccounting(Source):
    """`since` is the cgroup's CPU time when the job began; None for now.

    `task_clock_ns` gives the last tick's CPU time once the cgroup, and so its count, is gone.
    """

    name = "accounting"

    def __init__(
        self,
        cgroup: Cgroup,
        node: Node,
        since: tuple[int, int] | None,
        task_clock_ns: Callable[[], int | None],
        memory: Callable[[Tick], MemorySizes],
    ) -> None:
        self._memory = memory
        self.cpus_used = self.user_cpus = 0.0  # in the last tick
        self._cgroup, self._task_clock_ns = cgroup, task_clock_ns
        self._cpu_time, self._members = CpuTime(cgroup), ProcessTree(cgroup.pids, is_flat=True)
        self._pressure = [Gauge(f"{cgroup.folder}/{name}.pressure") for name in ("cpu", "io")]
        self._stalled = self._read_pressure()
        self._threads = _Threads()
        self._threads.add_growth(self._threads.follow(cgroup.threads()), _Growth(), math.inf)
        self._members.read()
        self._used = since or self._cpu_time.read()
        self._born = self._next_saving = time.monotonic()
        self._first_s: float | None = None
        self._next_survey_s = 0.0
        self._waits_since_us = 0
        self._met_run_us = self._met_wait_us = 0.0  # of living threads lately, while others ended
        self._ended_waits, self._states = EndedWaits(), deque[State](maxlen=_REMEMBERED_LOOKS)
        self.slept = False  # in the last tick
        self._has_stopped = True  # notably, in the last tick
        self._starvation = Starvation(
            lambda: self._look() == "ready" and bool(cgroup.threads()), lambda: not cgroup.threads()
        )
        self._blocking = CgroupBlocking(self._look, node)
        self._last_look: tuple[tuple[int, int] | None, State] = None, "ready"

    def poll(self) -> float:
        return min(self._blocking.poll() if self._has_stopped else math.inf, self._save_waits())

    def _save_waits(self) -> float:
        """Without pressure, the waits of a job's last tick would go with it and seem sleep."""
        if self.slept or self._stalled[0] is not None:
            return math.inf
        now = time.monotonic()
        if (period_s := _SAVING.period_s(now - self._born)) >= _SAVING.longest_s:
            return math.inf
        if now >= self._next_saving:
            self._threads.save()
            self._next_saving = now + period_s - now % period_s
        return self._next_saving - now

    def _look(self) -> State:
        """A job that has not run since the last look is still asleep."""
        used = self._cpu_time.read()
        if used is None or self._last_look != (used, "asleep"):
            living = self._cgroup.threads()
            self._last_look = used, self._threads.state(living) if living else "ready"
        return self._last_look[1]

    def is_asleep(self, seconds: float) -> bool:
        """Whether a job that `slept` has gone on sleeping for the `seconds` since."""
        before, used = self._used, self._cpu_time.read()
        most_us = min(_ASLEEP_SHARE * seconds * 1e6, _ASLEEP_US)
        return bool(before and used and used[0] - before[0] < most_us)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        wall_us = (tick.end_s - tick.start_s) * 1e6
        before, used = self._used, self._cpu_time.read()
        surveys = tick.end_s >= self._next_survey_s
        tree = None
        if used and before:
            cpu_us = used[0] - before[0]
            system_us = max(0, min(used[1] - before[1], cpu_us))
            # System time comes in steps, and so can be ahead of the exact total.
            self._used = used[0], max(before[1] + system_us, used[1] - _MOST_SYSTEM_DEBT_US)
        elif before and (clock_ns := self._task_clock_ns()) is not None:
            cpu_us = (sum(tick.parts.cpu_ns) if tick.parts else clock_ns) // 1000
            # Divided as it was until now. Version 1's system time may be ahead of its total.
            system_us = cpu_us * min(before) // max(before[0], 1)
        elif not before and (tree := self._members.read()):
            cpu_us = tree.used.cpu_ns // 1000
            system_us = min(tree.used.system_ns // 1000, cpu_us)
        else:
            return
        growth = self._read_threads(wall_us, cpu_us, lists_them=surveys)
        surveys = surveys or system_us > _KERNEL_SHARE * wall_us
        wait_us, paging_us = self._waits(wall_us, cpu_us, growth, surveys=surveys)
        stopped_us = max(0, round(wall_us) - cpu_us - wait_us)
        self._has_stopped = stopped_us > _NOTABLE_SHARE * wall_us
        self.poll()
        disk_us = self._blocking.blocked_us(stopped_us, paging_us, writer)
        traffic: tuple[int | None, ...] = (None,) * 5
        if tree or surveys or disk_us > _KERNEL_SHARE * wall_us:
            traffic = self._survey(tree or self._members.read(), tick)
        self.cpus_used, self.user_cpus = cpu_us / wall_us, (cpu_us - system_us) / wall_us
        self.slept = (
            cpu_us + disk_us < _ASLEEP_SHARE * wall_us
            and wait_us < _NOTABLE_SHARE * wall_us
            and not self._starvation.goes_on
        )
        times = tick.number, cpu_us - system_us, system_us, wait_us, disk_us
        memory_kb, mapped_kb = self._memory(tick)
        rest = (
            growth.switches,
            memory_kb,
            len(self._threads.known),
            growth.active_threads,
            mapped_kb,
        )
        row = Usage._make((*times, *traffic, *rest))
        if tick.parts:
            append_spread(writer, "usage", row, len(tick.parts.seconds), _weights(tick.parts, row))
        else:
            writer.append("usage", [row])

    def close(self, writer: JobWriter) -> None:
        self._threads.follow(())
        self._cpu_time.close()
        for gauge in self._pressure:
            gauge.close()

    def _read_pressure(self) -> tuple[int | None, int | None]:
        return stalled_us(self._pressure[0], "some"), stalled_us(self._pressure[1], "full")

    def _read_threads(self, wall_us: float, cpu_us: int, *, lists_them: bool) -> _Growth:
        growth, threads, active_ns = _Growth(), self._threads, wall_us * 1000 * _NOTABLE_SHARE
        threads.readings += 1
        threads.add_growth(threads.known, growth, active_ns)
        unseen_us = cpu_us - growth.run_ns // 1000
        lists_them = lists_them or growth.has_lost_threads
        if lists_them or unseen_us > max(_NOTABLE_SHARE * cpu_us, _KERNEL_SHARE * wall_us):
            threads.add_growth(threads.follow(self._cgroup.threads()), growth, active_ns)
        return growth

    def _waits(
        self, wall_us: float, cpu_us: int, growth: _Growth, *, surveys: bool
    ) -> tuple[int, int]:
        """Time spent waiting for a CPU, and for pages."""
        run_us = growth.run_ns // 1000
        wait_us = self._starvation.wait_us(wall_us, cpu_us, growth.wait_ns // 1000)
        has_ended_threads = cpu_us - run_us > max(_NOTABLE_SHARE * cpu_us, _NOISE_US)
        if run_us > 2 * _NOISE_US and not has_ended_threads:
            self._ended_waits.learn(wall_us, run_us, wait_us)
        stopped_us = max(0, round(wall_us) - cpu_us - wait_us)
        has_stopped = stopped_us > _NOTABLE_SHARE * wall_us
        self._waits_since_us += wait_us
        if not (surveys or has_stopped or has_ended_threads):
            return wait_us, 0
        unseen_us, disk_us = self._stalls(stopped_us)
        if not has_ended_threads:
            return wait_us, disk_us
        looks = has_stopped and self._threads.known and cpu_us > _KERNEL_SHARE * wall_us
        if looks:
            self._states.append(self._threads.state(list(self._threads.known)))
        # A transfer completes while we look, and so makes its thread seem ready.
        states = self._states if looks and disk_us < _NOTABLE_SHARE * wall_us else ()
        estimate_us = self._ended_waits.estimate(wall_us, cpu_us, run_us, wait_us, states)
        self._ended_waits.fade()
        if disk_us < _NOTABLE_SHARE * wall_us:
            estimate_us = max(estimate_us, self._as_the_living(wall_us, cpu_us, run_us, wait_us))
        # Pressure is a mean over the CPUs that the job used, and so only a lower bound.
        ended_us = max(unseen_us, round(estimate_us))
        return wait_us + ended_us, max(0, min(disk_us, stopped_us - ended_us))

    def _as_the_living(self, wall_us: float, cpu_us: int, run_us: int, wait_us: int) -> float:
        """For a job of short processes only, which is looked at too seldom for states to tell.

        Those that ended waited as those that were met alive, but no longer than the job was ready.
        """
        if run_us > _NOISE_US:  # what is known fades only for news, of which a last tick has none
            self._met_run_us = self._met_run_us / 2 + run_us
            self._met_wait_us = self._met_wait_us / 2 + wait_us
        if not self._states or min(self._met_run_us, self._met_wait_us) < 2 * _NOISE_US:
            return 0.0
        ready_us = wall_us * self._states.count("ready") / len(self._states)
        alike_us = (cpu_us - run_us) * self._met_wait_us / self._met_run_us
        return min(alike_us, ready_us - cpu_us - wait_us)

    def _stalls(self, stopped_us: int) -> tuple[int, int]:
        """Of the time in which no known thread was ready: waits for a CPU, and for pages."""
        (cpu_before, io_before), (cpu, io) = self._stalled, self._read_pressure()
        self._stalled, seen_us, self._waits_since_us = (cpu, io), self._waits_since_us, 0
        if cpu is None or io is None or cpu_before is None or io_before is None:
            return 0, 0
        return min(stopped_us, max(0, cpu - cpu_before - seen_us)), min(stopped_us, io - io_before)

    def _survey(self, tree: TreeUsage | None, tick: Tick) -> tuple[int | None, ...]:
        """Bytes read, written and moved, and minor and major faults, since the last survey."""
        if self._first_s is None:
            self._first_s = tick.start_s
        age_s = tick.end_s - self._first_s
        self._next_survey_s = tick.end_s + min(age_s * 0.9, _LONGEST_SURVEY_PERIOD_S)
        if tree is None:
            return (None,) * 5
        used = tree.used
        traffic = used.read_bytes, used.write_bytes, used.moved_bytes
        return (
            *(traffic if tree.traffic_known else (None,) * 3),
            used.minor_faults,
            used.major_faults,
        )


def _weights(parts: Parts, row: Usage) -> dict[str, Weights]:
    """Work goes to the ticks in which the job ran, and waits to those with time left for them."""

    def time_left(threads: int) -> Weights:
        left = [threads * 1e9 * seconds - cpu_ns for seconds, cpu_ns in zip(*parts, strict=True)]
        return Weights([each if each > 0 else 0 for each in left])

    # On version 1 the counters miss a new step for a while.
    cpu_us = (row.user_us or 0) + (row.system_us or 0)
    is_counted = sum(parts.cpu_ns) / 1000 > _LEAST_COUNTED_SHARE * cpu_us
    weights = dict.fromkeys(_WORK, Weights(parts.cpu_ns if is_counted else parts.seconds))
    if row.cpu_wait_us:
        weights["cpu_wait_us"] = time_left(row.active_threads or 1)
    if row.disk_wait_us:
        weights["disk_wait_us"] = time_left(1)
    return weights
