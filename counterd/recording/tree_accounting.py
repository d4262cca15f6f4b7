"""The kernel's accounting of a tree of processes."""

import math
import os
from collections import Counter, deque
from collections.abc import Callable

from counterd.base.words import duration
from counterd.collectors import processes
from counterd.collectors.blocking import UNBLOCKED, State
from counterd.collectors.processes import Scheduling
from counterd.collectors.threads import ThreadUsage
from counterd.collectors.tree import Totals, TreeUsage
from counterd.recording.blocked_time import BlockedTime, by_cause
from counterd.recording.ended_waits import EndedWaits
from counterd.recording.loop import Source, Tick
from counterd.recording.lost_time import SecondClock
from counterd.recording.subjects import ProcessSubject
from counterd.store.facts import STOPPED_TICKS, Switches
from counterd.store.rows import MemorySizes, Usage
from counterd.store.writer import JobWriter

_NOTABLE_SHARE = 0.1
_LOOK_PERIOD_S, _REMEMBERED_LOOKS = 0.011, 40
_FIRST_LOOK_S, _COSTLY_SWITCHES_PER_S = 1.0, 700
_HARDLY_WAITS, _A_FREE_CPU = 0.03, 0.9
_YOUNG_NS = 50e6
_NOTABLE_STOP_S, _MOST_STOPS = 0.2, 200
_DISK_BYTES_PER_NS = 1e-3
_NOISE_NS = 5e6  # a running thread's time is brought up to date once a scheduler tick


class TreeAccounting(Source):
    """Kernels seldom account for disk waits. While a job waits, its threads' states tell why."""

    name = "accounting"

    def __init__(
        self, job: ProcessSubject, memory: Callable[[Tick], MemorySizes], *, has_counters: bool
    ) -> None:
        self._memory = memory
        self.tree, self._job, self._has_counters = job.tree, job, has_counters
        self.latest: Usage | None = None
        self.latest_threads: list[ThreadUsage] = []
        self.io_calls = 0
        self.lasting_share = 1.0  # of the last tick's CPU time, that of threads which live on
        self._clock = SecondClock(job.tree, job.threads, on_exec=job.is_held)
        self._stops: list[list[int]] = []  # the first tick of each, and the one after its last
        self._stopped_s = 0.0
        self._states: deque[State] = deque(maxlen=_REMEMBERED_LOOKS)
        self._new_states: list[State] = []
        self._blocked = BlockedTime()
        self._keeps_looking = True
        self._system_debt_ns = self._cpu_ns = self._system_ns = 0
        self._ended_waits = EndedWaits()
        self._knows_waits = processes.scheduling(os.getpid(), os.getpid()) is not None

    @property
    def final_switches(self) -> Switches | None:
        """Of the processes that we have collected, with all that those waited for."""
        return self._job.final_switches()

    def poll(self) -> float:
        if not self._keeps_looking:
            return math.inf
        account = self._job.recording.budget["looks"]
        with account.charging():
            self._new_states.append(self.tree.state())
        return max(_LOOK_PERIOD_S, account.debt_s)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if (usage := self.tree.read()) is None:
            return
        wall_ns = (tick.end_s - tick.start_s) * 1e9
        usage = self._with_lost_time(usage, tick)
        self.latest, self.latest_threads = self.row(tick, usage), usage.threads
        self.io_calls += usage.used.io_calls
        writer.append("usage", [self.latest])
        if self.latest.disk_wait_us:
            self._blocked.store(writer)
        budget, waited_ns = self._job.recording.budget, 1000 * (self.latest.cpu_wait_us or 0)
        budget.cpus_used = usage.used.cpu_ns / wall_ns
        budget.idle_share = max(0.0, 1 - budget.cpus_used - waited_ns / wall_ns)
        budget.hold_up(wall_ns / 1e9, min(waited_ns / wall_ns, 1 - budget.cpus_used))
        is_served = waited_ns < _HARDLY_WAITS * wall_ns
        budget.has_spare_cpu = (
            is_served and (writer.info.cpus or 0) - budget.cpus_used > _A_FREE_CPU
        )
        if self._job.was_continued() or usage.is_stopped:
            self._add_stop(tick, self.latest, writer)

    def close(self, writer: JobWriter) -> None:
        self._clock.close()
        self._clock.note_gaps(writer, has_counters=self._has_counters)
        if self._stopped_s > _NOTABLE_STOP_S:
            text = f"it was suspended (Ctrl-Z, SIGSTOP) for about {duration(self._stopped_s)}"
            writer.note(self.name, "remark", text)

    def _with_lost_time(self, usage: TreeUsage, tick: Tick) -> TreeUsage:
        used, seconds = usage.used, tick.end_s - tick.start_s
        switches = sum(thread.switches for thread in usage.threads)
        is_switching = switches > _COSTLY_SWITCHES_PER_S * max(seconds, used.cpu_ns / 1e9)
        run_ns = sum(thread.run_ns for thread in usage.threads)
        is_costly = tick.end_s >= _FIRST_LOOK_S and (
            is_switching or _has_ended_threads(used, run_ns)
        )
        lost_ns = self._clock.lost_ns(usage, is_costly=is_costly)
        self._cpu_ns += used.cpu_ns
        self._system_ns += used.system_ns
        # The clock does not tell user from system time, so it is divided as the rest was.
        system_ns = lost_ns * min(self._system_ns, self._cpu_ns) // max(self._cpu_ns, 1)
        used = used._replace(cpu_ns=used.cpu_ns + lost_ns, system_ns=used.system_ns + system_ns)
        if used.cpu_ns > _NOISE_NS:
            young_ns = sum(t.run_ns for t in usage.threads if t.is_new and t.run_ns < _YOUNG_NS)
            self.lasting_share = (run_ns - young_ns) / used.cpu_ns
        return usage._replace(used=used)

    def _add_stop(self, tick: Tick, row: Usage, writer: JobWriter) -> None:
        ready_s = ((row.user_us or 0) + (row.system_us or 0) + (row.cpu_wait_us or 0)) / 1e6
        self._stopped_s += max(0.0, tick.end_s - tick.start_s - ready_s)
        if self._stops and self._stops[-1][1] == tick.number:
            self._stops[-1][1] += 1
        elif len(self._stops) < _MOST_STOPS:
            self._stops.append([tick.number, tick.number + 1])
        else:
            return
        writer.set_fact(STOPPED_TICKS, [(first, stop) for first, stop in self._stops])

    def row(self, tick: Tick, usage: TreeUsage) -> Usage:
        used, wall_ns = usage.used, (tick.end_s - tick.start_s) * 1e9
        # System time comes in steps of 10 ms, and so can be ahead of the exact total.
        system_ns = min(used.cpu_ns, used.system_ns + self._system_debt_ns)
        self._system_debt_ns += used.system_ns - system_ns
        wait_ns, disk_ns = self._waits(usage, wall_ns)
        switches = sum(thread.switches for thread in usage.threads)
        active = sum(t.run_ns + t.wait_ns > _NOTABLE_SHARE * wall_ns for t in usage.threads)
        read, written, moved = (
            (used.read_bytes, used.write_bytes, used.moved_bytes)
            if usage.traffic_known
            else (None, None, None)
        )
        memory = self._memory(tick)
        return Usage(
            tick.number,
            user_us=(used.cpu_ns - system_ns) // 1000,
            system_us=system_ns // 1000,
            cpu_wait_us=None if wait_ns is None else round(wait_ns / 1000),
            disk_wait_us=round(disk_ns / 1000),
            read_bytes=read,
            write_bytes=written,
            moved_bytes=moved,
            minor_faults=used.minor_faults,
            major_faults=used.major_faults,
            switches=switches if self._knows_waits and usage.thread_count else None,
            memory_kb=memory.needed_kb,
            threads=usage.thread_count,
            active_threads=active if self._knows_waits and usage.thread_count else None,
            mapped_kb=memory.mapped_kb,
        )

    def _waits(self, usage: TreeUsage, wall_ns: float) -> tuple[float | None, float]:
        """Time spent waiting for a CPU, if that can be told, and blocked."""
        used = usage.used
        threads: list[ThreadUsage | Scheduling] = [*usage.threads, *usage.ended_threads]
        run_ns = sum(thread.run_ns for thread in threads)
        wait_ns = float(sum(thread.wait_ns for thread in threads))
        waited = wall_ns - used.cpu_ns - wait_ns > _NOTABLE_SHARE * wall_ns
        if waited and usage.thread_count:
            self._new_states.append(self.tree.state())
        states, self._new_states = self._new_states, []
        self._states.extend(states)
        has_ended_threads = _has_ended_threads(used, run_ns)
        if has_ended_threads:
            wait_ns += self._wait_of_ended_threads(usage, wall_ns, run_ns, wait_ns)
        elif not usage.thread_count:
            wait_ns = self._ended_waits.in_last_tick(wall_ns, used.cpu_ns, wait_ns)
        self._ended_waits.follow(wall_ns, used.cpu_ns, wait_ns)
        if run_ns > 2 * _NOISE_NS and not has_ended_threads:
            self._ended_waits.learn(wall_ns, run_ns, wait_ns)
        uses_disk = used.read_bytes + used.write_bytes > 0
        was_blocked = any(state not in UNBLOCKED for state in self._states)
        self._keeps_looking = waited and (uses_disk or has_ended_threads or was_blocked)
        stopped = [state for state in states if state != "ready"]
        if not stopped and (uses_disk or was_blocked):
            # A sleep would have been seen. Waits that are too short for that are storage's.
            stopped = [state for state in self._states if state != "ready"] or ["storage"]
        blocked_ns = by_cause(max(0.0, wall_ns - used.cpu_ns - wait_ns), Counter(stopped))
        for cause, each_ns in blocked_ns.items():
            is_explained = cause == "unknown" and uses_disk
            self._blocked.seen_s["storage" if is_explained else cause] += each_ns / 1e9
        is_known = usage.thread_count or not has_ended_threads or self._ended_waits.has_learnt
        return wait_ns if is_known and self._knows_waits else None, sum(blocked_ns.values())

    def _wait_of_ended_threads(
        self, usage: TreeUsage, wall_ns: float, run_ns: int, wait_ns: float
    ) -> float:
        # A transfer completes while we look, and so makes its thread seem ready.
        uses_disk = usage.used.read_bytes + usage.used.write_bytes > _DISK_BYTES_PER_NS * wall_ns
        states = self._states if usage.thread_count and not uses_disk else ()
        ended_ns = self._ended_waits.estimate(wall_ns, usage.used.cpu_ns, run_ns, wait_ns, states)
        if usage.thread_count:
            self._ended_waits.fade()
        return ended_ns


def _has_ended_threads(used: Totals, run_ns: int) -> bool:
    return used.cpu_ns - run_ns > max(2 * _NOTABLE_SHARE * used.cpu_ns, _NOISE_NS)
