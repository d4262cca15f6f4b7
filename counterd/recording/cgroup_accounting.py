"""The kernel's accounting of a cgroup, as the same rows that `run` gets from a process tree.

Dozens of jobs are read on every tick, so a tick reads only what can have changed: a sleeping job
costs one read, a computing job one more per thread. Faults and traffic are read every
minute, and on every tick in which the job worked in the kernel or waited for a disk.
"""

import math
from collections.abc import Callable, Iterable

from counterd.collectors import processes
from counterd.collectors.cgroup import Cgroup, CpuTime, Gauge, stalled_us
from counterd.collectors.tree import ProcessTree, TreeUsage
from counterd.recording.loop import Source, Tick
from counterd.store.rows import MemorySizes, Usage
from counterd.store.writer import JobWriter

_NOTABLE_SHARE, _KERNEL_SHARE = 0.1, 0.02
_ASLEEP_SHARE, _ASLEEP_US = 0.005, 50_000
_LONGEST_SURVEY_PERIOD_S = 59.0


class _Threads:
    def __init__(self) -> None:
        self.known: dict[int, tuple[Gauge, list[int]]] = {}

    def follow(self, tids: Iterable[int]) -> list[int]:
        """Returns those that are new."""
        before = self.known
        self.known = {
            tid: before.get(tid) or (Gauge(f"/proc/{tid}/task/{tid}/schedstat"), [0, 0, 0])
            for tid in tids
        }
        for tid in before.keys() - self.known.keys():
            before[tid][0].close()
        return [tid for tid in self.known if tid not in before]

    def add_growth(self, tids: Iterable[int], sums: list[int], active_ns: float) -> None:
        """Add to `sums`: time running, time ready, switches, and the count of active threads."""
        for tid in tids:
            gauge, last = self.known[tid]
            if words := gauge.read().split():
                run, wait, switches = int(words[0]), int(words[1]), int(words[2])
                if run >= last[0]:  # else its number has passed to another thread
                    sums[0] += run - last[0]
                    sums[1] += wait - last[1]
                    sums[2] += switches - last[2]
                    sums[3] += run + wait - last[0] - last[1] > active_ns
                last[:] = run, wait, switches


class CgroupAccounting(Source):
    """`since` is the cgroup's CPU time when the job began; None for now.

    `task_clock_ns` gives the tick's CPU time once the cgroup, and so its count, is gone.
    """

    name = "accounting"

    def __init__(
        self,
        cgroup: Cgroup,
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
        self._threads.add_growth(self._threads.follow(cgroup.threads()), [0] * 4, math.inf)
        self._members.read()
        self._used = since or self._cpu_time.read()
        self._first_s: float | None = None
        self._next_survey_s = 0.0
        self._waits_since_us = 0
        self._slept = False

    def is_asleep(self, seconds: float) -> bool:
        """Whether it slept in the last tick and in the `seconds` since. If not, read it next."""
        if not self._slept:
            return False
        before, used = self._used, self._cpu_time.read()
        if before and used and used[0] - before[0] < min(_ASLEEP_SHARE * seconds * 1e6, _ASLEEP_US):
            return True
        self._slept = False
        return False

    def read(self, tick: Tick, writer: JobWriter) -> None:
        wall_us = (tick.end_s - tick.start_s) * 1e6
        before, used = self._used, self._cpu_time.read()
        surveys = tick.end_s >= self._next_survey_s
        tree = None
        if used and before:
            self._used = used
            cpu_us = used[0] - before[0]
            system_us = max(0, min(used[1] - before[1], cpu_us))
        elif before and (clock_ns := self._task_clock_ns()) is not None:
            cpu_us = clock_ns // 1000
            system_us = cpu_us * before[1] // max(before[0], 1)  # as it was until now
        elif not before and (tree := self._members.read()):
            cpu_us = tree.used.cpu_ns // 1000
            system_us = min(tree.used.system_ns // 1000, cpu_us)
        else:
            return
        sums, threads_of = [0, 0, 0, 0], self._threads
        active_ns = wall_us * 1000 * _NOTABLE_SHARE
        threads_of.add_growth(threads_of.known, sums, active_ns)
        unseen_us = cpu_us - sums[0] // 1000
        if surveys or unseen_us > max(_NOTABLE_SHARE * cpu_us, _KERNEL_SHARE * wall_us):
            threads_of.add_growth(threads_of.follow(self._cgroup.threads()), sums, active_ns)
        wait_us, disk_us = sums[1] // 1000, 0
        stopped_us = round(wall_us) - cpu_us - wait_us
        surveys = surveys or system_us > _KERNEL_SHARE * wall_us
        if surveys or stopped_us > _NOTABLE_SHARE * wall_us:
            short_lived = cpu_us - sums[0] // 1000 > 2 * _NOTABLE_SHARE * cpu_us
            more_us, disk_us = self._explain(max(0, stopped_us), wait_us, short_lived)
            wait_us += more_us
        else:
            self._waits_since_us += wait_us
        traffic: tuple[int | None, ...] = (None,) * 5
        if tree or surveys or disk_us > _KERNEL_SHARE * wall_us:
            traffic = self._survey(tree or self._members.read(), tick)
        self.cpus_used, self.user_cpus = cpu_us / wall_us, (cpu_us - system_us) / wall_us
        self._slept = (
            cpu_us + disk_us < _ASLEEP_SHARE * wall_us and wait_us < _NOTABLE_SHARE * wall_us
        )
        times = tick.number, cpu_us - system_us, system_us, wait_us, disk_us
        memory_kb, mapped_kb = self._memory(tick)
        rest = sums[2], memory_kb, len(threads_of.known), sums[3], mapped_kb
        writer.append("usage", [Usage._make((*times, *traffic, *rest))])

    def close(self, writer: JobWriter) -> None:
        self._threads.follow(())
        self._cpu_time.close()
        for gauge in self._pressure:
            gauge.close()

    def _read_pressure(self) -> tuple[int | None, int | None]:
        return stalled_us(self._pressure[0], "some"), stalled_us(self._pressure[1], "full")

    def _explain(self, stopped_us: int, wait_us: int, short_lived: bool) -> tuple[int, int]:
        """Of the time in which no known thread was ready: waits for a CPU, and for a disk."""
        (cpu_before, io_before), (cpu, io) = self._stalled, self._read_pressure()
        self._stalled, seen_us, self._waits_since_us = (cpu, io), self._waits_since_us + wait_us, 0
        if cpu is None or io is None or cpu_before is None or io_before is None:
            tids = self._threads.known if stopped_us else ()
            blocked = any(processes.thread_state(tid, tid) == "D" for tid in tids)
            return 0, stopped_us * blocked  # one look per tick is right on average
        # Threads that came and went within the tick took their run-queue waits with them.
        unseen_us = min(stopped_us, max(0, cpu - cpu_before - seen_us)) * short_lived
        return unseen_us, min(stopped_us - unseen_us, io - io_before)

    def _survey(self, tree: TreeUsage | None, tick: Tick) -> tuple[int | None, ...]:
        """Bytes read, written and moved, and minor and major faults, since the last survey."""
        if self._first_s is None:
            self._first_s = tick.start_s
        age_s = tick.end_s - self._first_s
        self._next_survey_s = tick.end_s + min(age_s * 0.9, _LONGEST_SURVEY_PERIOD_S)
        if tree is None:
            return (None,) * 5
        traffic = tree.used[4:] if tree.traffic_known else (None, None, None)
        return *traffic, tree.used.minor_faults, tree.used.major_faults
