"""The kernel's accounting of a tree of processes."""

import math
import time
from collections import deque
from collections.abc import Callable

from counterd.base.words import duration
from counterd.collectors.tree import ProcessTree, TreeUsage
from counterd.recording.loop import Source, Tick
from counterd.store.facts import STOPPED_TICKS
from counterd.store.rows import Usage
from counterd.store.writer import JobWriter

_NOTABLE_SHARE = 0.1
_LOOK_PERIOD_S, _LOOK_TIME_SHARE = 0.011, 0.01
_LEAST_LOOKS = 8
_NOTABLE_STOP_S, _MOST_STOPS = 0.2, 200
_DISK_BYTES_PER_NS = 1e-3
_NOISE_NS = 5e6  # a running thread's time is brought up to date once a scheduler tick


class TreeAccounting(Source):
    """Kernels seldom account for disk waits. While a job waits, its threads' states tell why."""

    name = "accounting"

    def __init__(self, tree: ProcessTree, was_continued: Callable[[], bool] = bool) -> None:
        """`was_continued` tells of a stop that we did not see, because it held us too."""
        self.tree, self._was_continued = tree, was_continued
        self.peak_memory = self.cpu_ns = 0
        self._stops: list[list[int]] = []  # the first tick of each, and the one after its last
        self._stopped_s = 0.0
        self.latest: Usage | None = None
        self._states: deque[str] = deque(maxlen=40)
        self._new_states: list[str] = []
        self._keeps_looking = True
        self._system_debt_ns = 0
        self._wait_per_run, self._threads_ready = 0.0, 1.0

    def poll(self) -> float:
        if not self._keeps_looking:
            return math.inf
        started = time.thread_time()
        self._new_states.append(self.tree.state())
        return max(_LOOK_PERIOD_S, (time.thread_time() - started) / _LOOK_TIME_SHARE)

    def read(self, tick: Tick, writer: JobWriter) -> None:
        usage = self.tree.read()
        if usage is not None:
            self.latest = self.row(tick, usage)
            writer.append("usage", [self.latest])
            self.cpu_ns += usage.used.cpu_ns
            if self._was_continued() or usage.is_stopped:
                self._add_stop(tick, self.latest, writer)
            if usage.memory_bytes > self.peak_memory:
                self.peak_memory = usage.memory_bytes
                writer.update(peak_memory=self.peak_memory)

    def close(self, writer: JobWriter) -> None:
        if self._stopped_s > _NOTABLE_STOP_S:
            text = f"it was suspended (Ctrl-Z, SIGSTOP) for about {duration(self._stopped_s)}"
            writer.note(self.name, "remark", text)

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
        read, written, moved = used[4:] if usage.traffic_known else (None, None, None)
        return Usage(
            tick.number,
            user_us=(used.cpu_ns - system_ns) // 1000,
            system_us=system_ns // 1000,
            cpu_wait_us=round(wait_ns / 1000) if usage.threads else None,
            disk_wait_us=round(disk_ns / 1000),
            read_bytes=read,
            write_bytes=written,
            moved_bytes=moved,
            minor_faults=used.minor_faults,
            major_faults=used.major_faults,
            switches=switches if usage.threads else None,
            memory_kb=usage.memory_bytes >> 10 if usage.thread_count else None,
            threads=usage.thread_count,
            active_threads=active if usage.threads else None,
        )

    def _waits(self, usage: TreeUsage, wall_ns: float) -> tuple[float, float]:
        """Time spent waiting for a CPU, and for a disk."""
        used = usage.used
        run_ns = sum(thread.run_ns for thread in usage.threads)
        wait_ns = float(sum(thread.wait_ns for thread in usage.threads))
        waited = wall_ns - used.cpu_ns - wait_ns > _NOTABLE_SHARE * wall_ns
        if waited and usage.thread_count:
            self._new_states.append(self.tree.state())
        states, self._new_states = self._new_states, []
        self._states.extend(states)
        has_ended_threads = used.cpu_ns - run_ns > max(2 * _NOTABLE_SHARE * used.cpu_ns, _NOISE_NS)
        if has_ended_threads:
            wait_ns += self._wait_of_ended_threads(usage, wall_ns, run_ns, wait_ns)
        if run_ns > 2 * _NOISE_NS and not has_ended_threads:
            self._wait_per_run = wait_ns / run_ns
            self._threads_ready = max(1.0, (run_ns + wait_ns) / wall_ns)
        uses_disk = used.read_bytes + used.write_bytes > 0
        self._keeps_looking = waited and (uses_disk or has_ended_threads or "D" in states)
        stopped = [state for state in states if state != "R"]
        if not stopped and uses_disk:
            # A sleep would have been seen. Waits that are too short for that are the disk's.
            stopped = [state for state in self._states if state != "R"] or ["D"]
        stopped_ns = max(0.0, wall_ns - used.cpu_ns - wait_ns)
        return wait_ns, stopped_ns * stopped.count("D") / max(len(stopped), 1)

    def _wait_of_ended_threads(
        self, usage: TreeUsage, wall_ns: float, run_ns: int, wait_ns: float
    ) -> float:
        """The kernel forgets an ended thread's waits, so they are estimated from other threads."""
        known_ns = usage.used.cpu_ns + wait_ns
        as_before = (usage.used.cpu_ns - run_ns) * self._wait_per_run
        as_before = min(as_before, wall_ns * self._threads_ready - known_ns)
        is_crowded = wait_ns > max(run_ns, _NOTABLE_SHARE * (wall_ns - known_ns))
        ready, looks = 0.0, len(self._states)
        # A transfer completes while we look, and so makes its thread seem ready.
        uses_disk = usage.used.read_bytes + usage.used.write_bytes > _DISK_BYTES_PER_NS * wall_ns
        if usage.thread_count and not uses_disk and looks >= (1 if is_crowded else _LEAST_LOOKS):
            ready = self._states.count("R") / looks
            if not is_crowded:  # chance must not invent a neighbour
                ready -= 2 * math.sqrt(ready * (1 - ready) / looks)
        if usage.thread_count:  # what held for threads long gone need not hold now
            self._wait_per_run /= 2
        return max(0.0, as_before, ready * wall_ns - known_ns)
